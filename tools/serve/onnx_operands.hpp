#pragma once

#include "tools/serve/refusal.hpp"
#include "tools/serve/tensor.hpp"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

namespace serve {

/// In the order of `datatype`.
inline constexpr std::array onnx_types{
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,     ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE};

inline std::optional<datatype> datatype_of(ONNXTensorElementDataType type) {
  const auto found = std::ranges::find(onnx_types, type);
  if (found == onnx_types.end())
    return std::nullopt;
  return static_cast<datatype>(found - onnx_types.begin());
}

/// One input of an operator, borrowed from the engine. An absent one has no values, and nor has a
/// weight of which only the shape is wanted.
struct operand {
  operand() = default;

  explicit operand(serve::shape sizes) : present(true), shape(std::move(sizes)), count(1) {
    for (const std::int64_t each : shape)
      count *= static_cast<std::size_t>(each);
  }

  explicit operand(Ort::ConstValue given) : present(true), value(given) {
    const auto facts = given.GetTensorTypeAndShapeInfo();
    type = datatype_of(facts.GetElementType());
    shape = facts.GetShape();
    count = facts.GetElementCount();
  }

  explicit operator bool() const { return present; }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(shape); }

  /// A negative axis counts from the end. Throws if there is no such axis.
  [[nodiscard]] std::int64_t size(std::int64_t axis) const {
    if (axis < -rank() || axis >= rank())
      reject("an input of rank {} has no axis {}", rank(), axis);
    return shape[static_cast<std::size_t>(axis < 0 ? axis + rank() : axis)];
  }

  /// @pre `T` is its type.
  template <class T>
  [[nodiscard]] std::span<const T> as() const {
    return {static_cast<const T*>(value.GetTensorRawData()), count};
  }

  /// Its values, each converted to `To`. None, if they are not numbers of a C++ type.
  template <class To = std::int64_t>
  [[nodiscard]] std::vector<To> values() const {
    std::vector<To> converted;
    if (type)
      with_element(*type, [&]<class T>(T) {
        if constexpr (std::is_arithmetic_v<T>)
          converted.assign(as<T>().begin(), as<T>().end());
      });
    return converted;
  }

  bool present = false;
  Ort::ConstValue value{nullptr};
  std::optional<datatype> type;
  serve::shape shape;
  std::size_t count = 0;
};

/// A node's attributes. A single integer is a list of one.
struct attributes {
  std::map<std::string, std::vector<std::int64_t>, std::less<>> integers;
  std::map<std::string, float, std::less<>> reals;
  std::map<std::string, std::string, std::less<>> texts;
};

/// What an operator is about to run on.
struct operands {
  const operand& operator[](std::size_t position) const {
    static const operand absent;
    return position < inputs.size() ? inputs[position] : absent;
  }

  [[nodiscard]] std::vector<std::int64_t> list(std::string_view name) const {
    return find_or(node.integers, name, {});
  }

  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t otherwise,
                                     std::size_t index = 0) const {
    const std::vector<std::int64_t> all = list(name);
    return index < all.size() ? all[index] : otherwise;
  }

  [[nodiscard]] float real(std::string_view name, float otherwise) const {
    return find_or(node.reals, name, otherwise);
  }

  [[nodiscard]] std::string text(std::string_view name) const {
    return find_or(node.texts, name, {});
  }

  template <class Map>
  static typename Map::mapped_type find_or(const Map& in, std::string_view name,
                                           const typename Map::mapped_type& otherwise) {
    const auto found = in.find(name);
    return found != in.end() ? found->second : otherwise;
  }

  const attributes& node;
  std::vector<operand> inputs;
};

} // namespace serve
