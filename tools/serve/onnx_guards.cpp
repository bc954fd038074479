#include "tools/serve/onnx_guards.hpp"

#include <set>

namespace serve {
namespace {

using shapes = std::map<std::string, shape>;

attributes attributes_of(const onnx::NodeProto& node) {
  attributes read;
  for (const onnx::AttributeProto& each : node.attribute()) {
    if (each.type() == onnx::AttributeProto::INT)
      read.integers[each.name()] = {each.i()};
    else if (each.type() == onnx::AttributeProto::INTS)
      read.integers[each.name()] = {each.ints().begin(), each.ints().end()};
    else if (each.type() == onnx::AttributeProto::FLOAT)
      read.reals[each.name()] = each.f();
    else if (each.type() == onnx::AttributeProto::STRING)
      read.texts[each.name()] = each.s();
  }
  return read;
}

/// Gives a guard with no inputs if the node needs none. Otherwise the first is not a constant,
/// since the engine repacks only the weights that reach a node directly.
guard plan_guard(const onnx::NodeProto& node, const shapes& constants) {
  const bool standard = node.domain().empty() || node.domain() == "ai.onnx";
  const std::string name = standard ? node.op_type() : node.domain() + "." + node.op_type();
  guard planned{name, precondition_of(name), attributes_of(node), {}, {}};

  const bool has_check = planned.wanted.check != nullptr;
  std::vector<guard::input> fixed;
  planned.weights.resize(static_cast<std::size_t>(node.input_size()));
  for (std::size_t position = 0; const std::string& input : node.input()) {
    const bool may_be_empty = planned.wanted.allows_empty(position);
    if (constants.contains(input) && planned.wanted.checks_only_shapes)
      planned.weights[position] = operand{constants.at(input)};
    else if (constants.contains(input))
      fixed.push_back({position, true});
    else if (!input.empty() &&
             (has_check || !may_be_empty || planned.wanted.least_rank(position) > 0))
      planned.inputs.push_back({position, may_be_empty});
    ++position;
  }
  if (has_check && !planned.inputs.empty())
    planned.inputs.insert(planned.inputs.end(), fixed.begin(), fixed.end());
  return planned;
}

/// Appends the guard's two nodes to the graph, and has `node` read from the second.
void add_guard(onnx::GraphProto& graph, onnx::NodeProto& node, const guard& planned,
               std::size_t index) {
  const std::string name = fmt::format("troupe/guard{}", index);
  onnx::NodeProto& check = *graph.add_node();
  check.set_domain("troupe");
  check.set_op_type("Guard");
  check.set_name(name + "/" + node.name());
  for (const guard::input& each : planned.inputs)
    check.add_input(node.input(static_cast<int>(each.position)));
  check.add_output(name + "/shape");
  onnx::AttributeProto& which = *check.add_attribute();
  which.set_name("index");
  which.set_type(onnx::AttributeProto::INT);
  which.set_i(static_cast<std::int64_t>(index));

  onnx::NodeProto& pass = *graph.add_node();
  pass.set_op_type("Reshape");
  pass.add_input(check.input(0));
  pass.add_input(check.output(0));
  pass.add_output(name + "/passed");
  node.set_input(static_cast<int>(planned.inputs[0].position), pass.output(0));
}

/// ONNX Runtime 1.24 saves a subgraph's initializers twice, and then refuses to load them. The
/// later copy is the one that refers to the file of weights.
void drop_repeated_initializers(onnx::GraphProto& graph) {
  std::set<std::string> seen;
  for (int index = graph.initializer_size() - 1; index >= 0; --index)
    if (!seen.insert(graph.initializer(index).name()).second)
      graph.mutable_initializer()->DeleteSubrange(index, 1);
}

/// `constants` are those of the graphs around this one.
void guard_graph(onnx::GraphProto& graph, shapes constants, std::vector<guard>& all) {
  drop_repeated_initializers(graph);
  for (const onnx::ValueInfoProto& each : graph.input())
    constants.erase(each.name());
  for (const onnx::TensorProto& each : graph.initializer())
    constants[each.name()] = {each.dims().begin(), each.dims().end()};

  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (onnx::NodeProto& node : nodes) {
    if (node.op_type() == "Constant" && constants.contains(node.output(0)))
      continue; // The engine has saved it as an initializer too.
    for (onnx::AttributeProto& each : *node.mutable_attribute())
      if (each.has_g())
        guard_graph(*each.mutable_g(), constants, all);
    if (guard planned = plan_guard(node, constants); !planned.inputs.empty()) {
      add_guard(graph, node, planned, all.size());
      all.push_back(std::move(planned));
    }
    *graph.add_node() = std::move(node);
  }
}

} // namespace

void guard::Compute(OrtKernelContext* context) const try {
  const Ort::KernelContext call{context};
  operands given{node, weights};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto [position, may_be_empty] = inputs[i];
    given.inputs[position] = operand{call.GetInput(i)};
    if (given[position].count == 0 && !may_be_empty)
      reject("its input {} is empty", position);
    if (given[position].rank() < wanted.least_rank(position))
      reject("its input {} has rank {}, and needs {}", position, given[position].rank(),
             wanted.least_rank(position));
  }
  if (wanted.check != nullptr)
    wanted.check(given);
  const operand& first = given[inputs[0].position];
  std::ranges::copy(first.shape,
                    call.GetOutput(0, {first.rank()}).GetTensorMutableData<std::int64_t>());
} catch (const refusal& why) {
  reject("{}: {}", operator_name, why.what());
}

void guards::insert(onnx::ModelProto& model) {
  guard_graph(*model.mutable_graph(), {}, all_);
  onnx::OperatorSetIdProto& own = *model.add_opset_import();
  own.set_domain("troupe");
  own.set_version(1);
}

void* guards::CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
  const auto index = Ort::ConstKernelInfo{info}.GetAttribute<std::int64_t>("index");
  return new guard{all_.at(static_cast<std::size_t>(index))};
}

} // namespace serve
