#include "tools/serve/onnx_guards.hpp"

#include <set>

namespace serve {
namespace {

using shapes = std::map<std::string, shape>;

/// What is known of the values that a node can name.
struct scope {
  void declare(const std::string& name, std::int64_t type) {
    using tensor = onnx::TensorProto;
    if (type == tensor::FLOAT || type == tensor::FLOAT16 || type == tensor::DOUBLE)
      reals.insert(name);
    else
      reals.erase(name);
  }

  shapes constants;
  std::set<std::string> reals; ///< Some of those that hold floating-point numbers.
};

std::string operator_of(const onnx::NodeProto& node) {
  const bool standard = node.domain().empty() || node.domain() == "ai.onnx";
  return standard ? node.op_type() : node.domain() + "." + node.op_type();
}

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

void note_output(const onnx::NodeProto& node, scope& known) {
  if (node.input_size() == 0 || node.output_size() == 0)
    return;
  const std::string name = operator_of(node);
  if (name == "Cast")
    known.declare(node.output(0), operands{attributes_of(node), {}}.integer("to", 0));
  else if (gives_reals(name, known.reals.contains(node.input(0))))
    known.reals.insert(node.output(0));
  else
    known.reals.erase(node.output(0));
}

/// Gives a guard with no inputs if the node needs none. Otherwise the first is not a constant,
/// since the engine repacks only the weights that reach a node directly.
guard plan_guard(const onnx::NodeProto& node, const scope& known, bool on_gpu) {
  const shapes& constants = known.constants;
  const std::string name = operator_of(node);
  guard planned{name, precondition_of(name), attributes_of(node), {}, {}};
  const auto is_real = [&](const std::string& input) { return known.reals.contains(input); };
  if (name == "Div" && std::ranges::any_of(node.input(), is_real))
    return planned;

  const bool has_check = planned.wanted.check != nullptr;
  std::vector<guard::input> fixed;
  planned.weights.resize(static_cast<std::size_t>(node.input_size()));
  for (std::size_t position = 0; const std::string& input : node.input()) {
    const bool may_be_empty = planned.wanted.allows_empty(position);
    const bool as_shape = on_gpu && !planned.wanted.reads_values(position);
    if (constants.contains(input) && planned.wanted.checks_only_shapes)
      planned.weights[position] = operand{constants.at(input)};
    else if (constants.contains(input))
      fixed.push_back({position, true, as_shape});
    else if (!input.empty() &&
             (has_check || !may_be_empty || planned.wanted.least_rank(position) > 0))
      planned.inputs.push_back({position, may_be_empty, as_shape});
    ++position;
  }
  if (has_check && !planned.inputs.empty())
    planned.inputs.insert(planned.inputs.end(), fixed.begin(), fixed.end());
  return planned;
}

/// Appends a node of one of ONNX's own operators, and gives the name of its output.
std::string add_node(onnx::GraphProto& graph, const char* type,
                     std::initializer_list<std::string> inputs, std::string output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  for (const std::string& each : inputs)
    node.add_input(each);
  node.add_output(output);
  return output;
}

/// Appends the guard's nodes to the graph, and has `node` read from the last.
void add_guard(onnx::GraphProto& graph, onnx::NodeProto& node, const guard& planned,
               std::size_t index) {
  const std::string name = fmt::format("troupe/guard{}", index);
  onnx::NodeProto check;
  check.set_domain("troupe");
  check.set_op_type("Guard");
  check.set_name(name + "/" + node.name());
  for (const guard::input& each : planned.inputs) {
    const std::string& input = node.input(static_cast<int>(each.position));
    check.add_input(each.as_shape ? add_node(graph, "Shape", {input},
                                             fmt::format("{}/input{}", name, each.position))
                                  : input);
  }
  check.add_output(name + "/shape");
  onnx::AttributeProto& which = *check.add_attribute();
  which.set_name("index");
  which.set_type(onnx::AttributeProto::INT);
  which.set_i(static_cast<std::int64_t>(index));
  *graph.add_node() = check;

  std::string& first = *node.mutable_input(static_cast<int>(planned.inputs[0].position));
  // The engine takes a node that has only the graph's inputs and the host's results for arithmetic
  // on shapes, and moves it to the CPU, along with those that follow.
  if (planned.inputs[0].as_shape &&
      std::ranges::count(graph.input(), first, &onnx::ValueInfoProto::name) != 0)
    first = add_node(graph, "Identity", {first}, name + "/on_device");
  first = add_node(graph, "Reshape", {first, check.output(0)}, name + "/passed");
}

/// ONNX Runtime 1.24 saves a subgraph's initializers twice, and then refuses to load them. The
/// later copy is the one that refers to the file of weights.
void drop_repeated_initializers(onnx::GraphProto& graph) {
  std::set<std::string> seen;
  for (int index = graph.initializer_size() - 1; index >= 0; --index)
    if (!seen.insert(graph.initializer(index).name()).second)
      graph.mutable_initializer()->DeleteSubrange(index, 1);
}

/// `known` has the values of the graphs around this one.
void guard_graph(onnx::GraphProto& graph, scope known, bool on_gpu, std::vector<guard>& all) {
  drop_repeated_initializers(graph);
  for (const onnx::ValueInfoProto& each : graph.input()) {
    known.constants.erase(each.name());
    known.declare(each.name(), each.type().tensor_type().elem_type());
  }
  for (const onnx::TensorProto& each : graph.initializer()) {
    known.constants[each.name()] = {each.dims().begin(), each.dims().end()};
    known.declare(each.name(), each.data_type());
  }

  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  for (onnx::NodeProto& node : nodes) {
    if (node.op_type() == "Constant" && known.constants.contains(node.output(0)))
      continue; // The engine has saved it as an initializer too.
    for (onnx::AttributeProto& each : *node.mutable_attribute())
      if (each.has_g())
        guard_graph(*each.mutable_g(), known, on_gpu, all);
    note_output(node, known);
    if (guard planned = plan_guard(node, known, on_gpu); !planned.inputs.empty()) {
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
    const auto [position, may_be_empty, as_shape] = inputs[i];
    operand input{call.GetInput(i)};
    // The CPU's checks see no more than a GPU's would, so the same tests hold for both.
    if (!wanted.reads_values(position))
      input = operand{as_shape ? input.values() : std::move(input.shape)};
    given.inputs[position] = std::move(input);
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

void guards::insert(onnx::ModelProto& model, bool on_gpu) {
  guard_graph(*model.mutable_graph(), {}, on_gpu, all_);
  onnx::OperatorSetIdProto& own = *model.add_opset_import();
  own.set_domain("troupe");
  own.set_version(1);
}

void* guards::CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
  const auto index = Ort::ConstKernelInfo{info}.GetAttribute<std::int64_t>("index");
  return new guard{all_.at(static_cast<std::size_t>(index))};
}

} // namespace serve
