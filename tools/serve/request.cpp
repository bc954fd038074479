#include "tools/serve/request.hpp"

#include "tools/serve/json.hpp"
#include "tools/serve/json_array.hpp"
#include "tools/serve/limits.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

namespace serve {
namespace {

static_assert(std::endian::native == std::endian::little, "binary tensors are copied as they are");

using kind = json::value_t;

/// A body's two parts.
struct body_parts {
  std::string_view text;
  std::string_view binary; ///< What no input has taken yet.
};

const json* find_parameter(const json& owner, const char* name, kind type) {
  const json* all = find_member(owner, "parameters", kind::object);
  return all != nullptr ? find_member(*all, name, type) : nullptr;
}

template <class T>
T parameter_or(const json& owner, const char* name, T otherwise) {
  const json* found =
      find_parameter(owner, name, std::is_same_v<T, bool> ? kind::boolean : kind::number_unsigned);
  return found != nullptr ? found->get<T>() : otherwise;
}

/// Other parameters mean nothing here, but to ignore one of these would give a wrong answer.
/// Clients spell "none" in several ways.
void refuse_other_extensions(const json& owner) {
  if (const json* all = find_member(owner, "parameters", kind::object))
    for (const char* name : {"classification", "sequence_id", "shared_memory_region"})
      if (const json value = all->value(name, json{});
          !value.is_null() && value != 0 && value != json(false) && value != json(""))
        reject("the parameter '{}' is not supported", name);
}

std::size_t index_of(const json& named, const std::vector<port>& ports, std::string_view role) {
  const auto& name = require_member(named, "name", kind::string).get_ref<const std::string&>();
  const auto found = std::ranges::find(ports, name, &port::name);
  if (found == ports.end())
    reject("the model has no {} {}", role, excerpt(name));
  return static_cast<std::size_t>(found - ports.begin());
}

/// Checks the shape against the port, and gives the number of elements.
std::size_t count_elements(const shape& given, const port& wanted) {
  const auto fits = [](std::int64_t size, std::int64_t own) {
    return own == dynamic || size == own;
  };
  if (wanted.shape && !std::ranges::equal(given, *wanted.shape, fits))
    reject("the shape is [{}], but the model takes [{}]", fmt::join(given, ", "),
           fmt::join(*wanted.shape, ", "));

  // A zero does not excuse the other dimensions, which a model may multiply.
  std::size_t count = 1;
  for (const std::int64_t size : given) {
    const auto factor = static_cast<std::size_t>(std::max(size, std::int64_t{1}));
    if (factor > limits::body_bytes / count)
      throw refusal{status::content_too_large, "the shape [{}] has more than {} elements",
                    fmt::join(given, ", "), limits::body_bytes};
    count *= factor;
  }
  return std::ranges::count(given, 0) == 0 ? count : 0;
}

/// Moves the next `bytes` of `binary` into a tensor.
tensor take_binary(const port& wanted, shape given, std::size_t bytes, std::string_view& binary) {
  const std::size_t needed = count_elements(given, wanted) * size_of(wanted.type);
  if (bytes != needed)
    reject("the binary data is {} bytes, but the shape calls for {}", bytes, needed);
  if (bytes > binary.size())
    reject("the body ends {} bytes short of the binary data's end", bytes - binary.size());
  const auto taken = std::as_bytes(std::span{binary}.first(bytes));
  binary.remove_prefix(bytes);
  if (wanted.type == datatype::boolean &&
      std::ranges::any_of(taken, [](std::byte each) { return each > std::byte{1}; }))
    reject("a BOOL must be 0 or 1");
  return {wanted.type, std::move(given), {taken.begin(), taken.end()}};
}

tensor read_input(const json& input, const port& wanted, body_parts& body) try {
  refuse_other_extensions(input);
  const auto& type = require_member(input, "datatype", kind::string).get_ref<const std::string&>();
  if (type != name_of(wanted.type))
    reject("the datatype is {}, but the model takes {}", excerpt(type), name_of(wanted.type));
  const shape given =
      read_shape(array_text(require_member(input, "shape", kind::array), body.text));

  const json* data = find_member(input, "data", kind::array);
  const json* bytes = find_parameter(input, "binary_data_size", kind::number_unsigned);
  if ((data == nullptr) == (bytes == nullptr))
    reject("there must be either 'data' or the parameter 'binary_data_size'");
  if (bytes != nullptr)
    return take_binary(wanted, given, bytes->get<std::size_t>(), body.binary);
  return {wanted.type, given,
          read_elements(array_text(*data, body.text), wanted.type, given,
                        count_elements(given, wanted))};
} catch (const refusal& why) {
  throw refusal{why.code, "input '{}': {}", wanted.name, why.what()};
}

tensors read_inputs(const json& listed, const std::vector<port>& ports, body_parts body) {
  tensors inputs(ports.size());
  std::vector<bool> seen(ports.size());
  for (const json& input : listed) {
    const std::size_t index = index_of(input, ports, "input");
    if (seen[index])
      reject("input '{}' is given twice", ports[index].name);
    seen[index] = true;
    inputs[index] = read_input(input, ports[index], body);
  }
  for (std::size_t index = 0; index < ports.size(); ++index)
    if (!seen[index])
      reject("input '{}' is missing", ports[index].name);
  if (!body.binary.empty())
    reject("{} bytes of binary data belong to no input", body.binary.size());
  return inputs;
}

/// With none listed, all of them.
std::vector<wanted_output> read_outputs(const json* listed, const std::vector<port>& ports,
                                        bool binary) {
  std::vector<wanted_output> outputs;
  if (listed == nullptr || listed->empty()) {
    for (std::size_t index = 0; index < ports.size(); ++index)
      outputs.push_back({index, binary});
    return outputs;
  }
  for (const json& output : *listed) {
    const std::size_t index = index_of(output, ports, "output");
    if (std::ranges::count(outputs, index, &wanted_output::index) != 0)
      reject("output '{}' is asked for twice", ports[index].name);
    refuse_other_extensions(output);
    outputs.push_back({index, parameter_or(output, "binary_data", binary)});
  }
  return outputs;
}

std::size_t json_length(const http_request& request) {
  const std::optional<std::string_view> text = request.header(json_length_header);
  if (!text)
    return request.body.size();
  std::size_t bytes = 0;
  const auto [end, failed] = std::from_chars(text->begin(), text->end(), bytes);
  if (failed != std::errc{} || end != text->end() || bytes == 0 || bytes > request.body.size())
    reject("{} must be a number from 1 to the body's {} bytes", json_length_header,
           request.body.size());
  return bytes;
}

bool is_identity(std::string_view encoding) {
  const auto lower = [](unsigned char each) { return std::tolower(each); };
  return encoding.empty() || std::ranges::equal(encoding, std::string_view{"identity"}, {}, lower);
}

body_parts split_body(const http_request& request) {
  if (const auto encoding = request.header("Content-Encoding"); encoding && !is_identity(*encoding))
    throw refusal{status::unsupported_media_type,
                  "Content-Encoding {} is not supported; send the body as it is",
                  excerpt(*encoding)};
  const std::size_t length = json_length(request);
  return {request.body.substr(0, length), request.body.substr(length)};
}

} // namespace

std::uint64_t read_timeout(const http_request& request) {
  return parameter_or(parse_outline(split_body(request).text), "timeout", std::uint64_t{0});
}

inference read_inference(const http_request& request, const signature& model) {
  const body_parts body = split_body(request);
  const json root = parse_outline(body.text);
  refuse_other_extensions(root);
  inference read;
  if (const json* id = find_member(root, "id", kind::string))
    read.id = id->get<std::string>();
  read.timeout_us = parameter_or(root, "timeout", read.timeout_us);
  read.inputs = read_inputs(require_member(root, "inputs", kind::array), model.inputs, body);
  read.outputs = read_outputs(find_member(root, "outputs", kind::array), model.outputs,
                              parameter_or(root, "binary_data_output", false));
  return read;
}

} // namespace serve
