#include "examples/serve/json.hpp"

#include "examples/serve/limits.hpp"
#include "examples/serve/refusal.hpp"

#include <cmath>
#include <limits>
#include <optional>

namespace serve {
namespace {

/// The parser has no bound of its own, and its callbacks take quadratic time on long arrays.
void check_depth(std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    if (next == '"')
      in_string = !in_string;
    else if (in_string)
      i += next == '\\' ? 1 : 0;
    else if ((next == '[' || next == '{') && ++depth > limits::json_depth)
      reject("the JSON is nested more than {} deep", limits::json_depth);
    else if ((next == ']' || next == '}') && depth > 0)
      --depth;
  }
}

/// The value, if a `T` can hold it.
template <class T>
std::optional<T> convert(const json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean())
      return value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.is_number_unsigned()
            ? std::in_range<T>(value.get<std::uint64_t>())
            : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>()))
      return value.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    if (value.is_number() && std::isfinite(value.get<T>()))
      return value.get<T>();
  }
  return std::nullopt;
}

void append_elements(const json& values, datatype type, std::vector<std::byte>& bytes) {
  with_element(type, [&]<class T>(T) {
    for (const json& value : values) {
      const std::optional<T> element = convert<T>(value);
      if (!element)
        reject("element {} is not a value of {}", bytes.size() / sizeof(T), name_of(type));
      const auto added = std::as_bytes(std::span{&*element, 1});
      bytes.insert(bytes.end(), added.begin(), added.end());
    }
  });
}

void append_nested(const json& values, datatype type, std::span<const std::int64_t> dimensions,
                   std::vector<std::byte>& bytes) {
  if (!values.is_array() || dimensions.empty() || std::cmp_not_equal(values.size(), dimensions[0]))
    reject("'data' is not nested as the shape says");
  if (dimensions.size() == 1)
    return append_elements(values, type, bytes);
  for (const json& inner : values)
    append_nested(inner, type, dimensions.subspan(1), bytes);
}

} // namespace

json parse_object(std::string_view text) {
  check_depth(text);
  json parsed;
  try {
    parsed = json::parse(text);
  } catch (const json::exception& why) {
    reject("the request is not JSON: {:.200}", why.what());
  }
  if (!parsed.is_object())
    reject("the request must be a JSON object");
  return parsed;
}

const json* find_member(const json& object, const char* name, json::value_t type) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null())
    return nullptr;
  if (found->type() != type)
    reject("'{}' must be a JSON {}{}", name, json(type).type_name(),
           type == json::value_t::number_unsigned ? " that is whole and not negative" : "");
  return &*found;
}

const json& require_member(const json& object, const char* name, json::value_t type) {
  if (const json* found = find_member(object, name, type))
    return *found;
  reject("'{}' is missing", name);
}

std::vector<std::byte> read_elements(const json& data, datatype type, const shape& dimensions,
                                     std::size_t count) {
  if (type == datatype::f16 || type == datatype::bf16)
    reject("{} must be sent as binary data", name_of(type));
  std::vector<std::byte> bytes;
  if (!data.empty() && data.front().is_array())
    append_nested(data, type, dimensions, bytes);
  else if (data.size() == count)
    append_elements(data, type, bytes);
  else
    reject("'data' has {} elements, but the shape calls for {}", data.size(), count);
  return bytes;
}

} // namespace serve
