#include "tools/serve/onnx_weights.hpp"

#include "tools/serve/onnx_operands.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <map>

namespace serve {
namespace {

using google::protobuf::io::CodedInputStream;
using renames = std::map<std::string, std::string>;

/// Before this, every weight had to be an input too.
constexpr std::int64_t least_ir_version = 4;

/// A tensor that takes more of the model's file than this holds its values there.
constexpr int most_reference_bytes = 1 << 16;

bool is_external(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

/// Zero if it is absent or is not a number.
std::size_t external_field(const onnx::TensorProto& tensor, std::string_view key) {
  for (const onnx::StringStringEntryProto& each : tensor.external_data())
    if (each.key() == key)
      return std::strtoull(each.value().c_str(), nullptr, 10);
  return 0;
}

/// A real number, since a broken file may claim anything.
double external_bytes_of(const onnx::TensorProto& tensor) {
  if (!is_external(tensor))
    return 0;
  if (const std::size_t length = external_field(tensor, "length"); length != 0)
    return static_cast<double>(length);
  // The length is optional. Of the types that the server does not carry, most take 4 or 8 bits.
  const std::optional<datatype> type =
      datatype_of(static_cast<ONNXTensorElementDataType>(tensor.data_type()));
  double bytes = type ? static_cast<double>(size_of(*type)) : 0.5;
  for (const std::int64_t size : tensor.dims())
    bytes = std::clamp(bytes * static_cast<double>(size), 0.0, 0x1p56);
  return bytes;
}

enum class message { model, graph, node, attribute, tensor };

/// The fields that lead from a model to its tensors.
const std::map<std::pair<message, int>, message> fields_with_tensors{
    {{message::model, onnx::ModelProto::kGraphFieldNumber}, message::graph},
    {{message::graph, onnx::GraphProto::kInitializerFieldNumber}, message::tensor},
    {{message::graph, onnx::GraphProto::kNodeFieldNumber}, message::node},
    {{message::node, onnx::NodeProto::kAttributeFieldNumber}, message::attribute},
    {{message::attribute, onnx::AttributeProto::kTFieldNumber}, message::tensor},
    {{message::attribute, onnx::AttributeProto::kGFieldNumber}, message::graph}};

/// Steps over the weights that the file holds itself, which parsing it would bring into memory.
double external_bytes_in(CodedInputStream& in, message outer) {
  using wire = google::protobuf::internal::WireFormatLite;
  if (outer == message::tensor) {
    onnx::TensorProto tensor;
    const bool parsed =
        in.BytesUntilLimit() <= most_reference_bytes && tensor.ParseFromCodedStream(&in);
    return parsed ? external_bytes_of(tensor) : 0;
  }
  double bytes = 0;
  while (const std::uint32_t tag = in.ReadTag()) {
    const auto inner = fields_with_tensors.find({outer, wire::GetTagFieldNumber(tag)});
    if (inner == fields_with_tensors.end()) {
      if (!wire::SkipField(&in, tag))
        break;
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length) || !in.IncrementRecursionDepth())
      break;
    const CodedInputStream::Limit end_of_outer = in.PushLimit(length);
    bytes += external_bytes_in(in, inner->second);
    in.Skip(in.BytesUntilLimit());
    in.PopLimit(end_of_outer);
    in.DecrementRecursionDepth();
  }
  return bytes;
}

template <class Visit>
void for_each_constant(const onnx::GraphProto& graph, const Visit& visit) {
  std::ranges::for_each(graph.initializer(), visit);
  for (const onnx::NodeProto& node : graph.node())
    for (const onnx::AttributeProto& each : node.attribute()) {
      if (each.has_t())
        visit(each.t());
      if (each.has_g())
        for_each_constant(each.g(), visit);
    }
}

template <class Field, class Predicate>
void erase_from(Field& field, Predicate is_unwanted) {
  field.erase(std::remove_if(field.begin(), field.end(), is_unwanted), field.end());
}

/// Each gets a new name, since two subgraphs may use the same one. `renamed` has those of the
/// graphs around this one.
void extract_from(onnx::GraphProto& graph, renames renamed, std::vector<onnx::TensorProto>& all) {
  // No request can override a weight, and the engine repacks only those that none could.
  for (const onnx::TensorProto& weight : graph.initializer()) {
    renamed.erase(weight.name());
    erase_from(*graph.mutable_input(),
               [&](const onnx::ValueInfoProto& each) { return each.name() == weight.name(); });
    if (is_external(weight)) {
      renamed[weight.name()] = "troupe/weight" + std::to_string(all.size());
      all.push_back(weight);
      all.back().set_name(renamed[weight.name()]);
    }
  }
  erase_from(*graph.mutable_initializer(), is_external);
  for (const onnx::ValueInfoProto& each : graph.input())
    renamed.erase(each.name());

  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (std::string& input : *node.mutable_input())
      if (const auto found = renamed.find(input); found != renamed.end())
        input = found->second;
    for (onnx::AttributeProto& each : *node.mutable_attribute())
      if (each.has_g())
        extract_from(*each.mutable_g(), renamed, all);
  }
  for (const onnx::ValueInfoProto& output : graph.output())
    if (const auto found = renamed.extract(output.name())) {
      onnx::NodeProto& copy = *graph.add_node();
      copy.set_op_type("Identity");
      copy.add_input(found.mapped());
      copy.add_output(found.key());
    }
}

Ort::Value read_weight(const onnx::TensorProto& weight, std::ifstream& in,
                       OrtAllocator* allocator) {
  Ort::Value value = Ort::Value::CreateTensor(
      allocator, weight.dims().data(), static_cast<std::size_t>(weight.dims_size()),
      static_cast<ONNXTensorElementDataType>(weight.data_type()));
  in.seekg(static_cast<std::streamoff>(external_field(weight, "offset")));
  if (!in.read(static_cast<char*>(value.GetTensorMutableRawData()),
               static_cast<std::streamsize>(value.GetTensorSizeInBytes())))
    throw std::runtime_error{"cannot read the optimised weights; TMPDIR may have no room for them"};
  return value;
}

} // namespace

std::size_t external_bytes(const std::filesystem::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return 0;
  google::protobuf::io::FileInputStream bytes{descriptor};
  bytes.SetCloseOnDelete(true);
  CodedInputStream in{&bytes};
  return static_cast<std::size_t>(std::min(external_bytes_in(in, message::model), 0x1p56));
}

bool has_strings(const onnx::GraphProto& graph) {
  bool found = false;
  for_each_constant(graph, [&](const onnx::TensorProto& each) {
    found = found || each.data_type() == onnx::TensorProto::STRING;
  });
  return found;
}

std::vector<onnx::TensorProto> extract_weights(onnx::ModelProto& model) {
  std::vector<onnx::TensorProto> weights;
  extract_from(*model.mutable_graph(), {}, weights);
  model.set_ir_version(std::max(model.ir_version(), least_ir_version));
  for (const onnx::TensorProto& weight : weights) {
    onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(weight.name());
    onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(weight.data_type());
    for (const std::int64_t size : weight.dims())
      type.mutable_shape()->add_dim()->set_dim_value(size);
  }
  return weights;
}

void give_weights(Ort::Session& session, std::size_t input_count,
                  const std::vector<onnx::TensorProto>& weights, const std::filesystem::path& file,
                  OrtAllocator* allocator, const std::stop_token& stop) {
  Ort::Graph additions;
  std::ifstream in{file, std::ios::binary};
  for (const onnx::TensorProto& weight : weights) {
    if (stop.stop_requested())
      throw std::runtime_error{"the load was cancelled"};
    Ort::Value value = read_weight(weight, in, allocator);
    additions.AddInitializer(weight.name(), value, true);
  }

  const std::vector<std::string> names = session.GetInputNames();
  std::vector<Ort::ValueInfo> inputs;
  inputs.reserve(input_count);
  for (std::size_t index = 0; index < input_count; ++index)
    inputs.emplace_back(names[index], session.GetInputTypeInfo(index).GetConst());
  additions.SetInputs(inputs);

  // This has references to the tensors too, so it must go before the session is finalised.
  Ort::Model changes{std::vector<Ort::Model::DomainOpsetPair>{}};
  changes.AddGraph(additions);
  Ort::ThrowOnError(Ort::GetModelEditorApi().ApplyModelToModelEditorSession(session, changes));
}

} // namespace serve
