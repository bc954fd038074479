#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace serve {

enum class datatype { boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64 };

/// The protocol's name, such as "FP32".
constexpr std::string_view name_of(datatype type) {
  constexpr std::array names{"BOOL",  "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16",
                             "INT32", "INT64", "FP16",   "BF16",   "FP32",   "FP64"};
  return names.at(static_cast<std::size_t>(type));
}

/// A 16-bit float of either kind. The server only carries these.
enum class half : std::uint16_t {};

/// Calls `fn` with a zero of the C++ type that stands for `type`.
template <class Fn>
auto with_element(datatype type, Fn fn) {
  // clang-format off
  switch (type) { // NOLINTBEGIN(bugprone-branch-clone): the types differ.
  case datatype::boolean: return fn(bool{});
  case datatype::u8: return fn(std::uint8_t{});
  case datatype::u16: return fn(std::uint16_t{});
  case datatype::u32: return fn(std::uint32_t{});
  case datatype::u64: return fn(std::uint64_t{});
  case datatype::i8: return fn(std::int8_t{});
  case datatype::i16: return fn(std::int16_t{});
  case datatype::i32: return fn(std::int32_t{});
  case datatype::i64: return fn(std::int64_t{});
  case datatype::f32: return fn(float{});
  case datatype::f64: return fn(double{});
  case datatype::f16: case datatype::bf16: break;
  } // NOLINTEND(bugprone-branch-clone)
  // clang-format on
  return fn(half{});
}

inline std::size_t size_of(datatype type) {
  return with_element(type, [](auto zero) { return sizeof zero; });
}

using shape = std::vector<std::int64_t>;

/// Values on the host, in row-major order.
struct tensor {
  /// Zeros. @pre The size does not overflow.
  static tensor make(datatype type, serve::shape shape) {
    std::size_t bytes = size_of(type);
    for (const std::int64_t extent : shape)
      bytes *= static_cast<std::size_t>(extent);
    return {type, std::move(shape), std::vector<std::byte>(bytes)};
  }

  template <class T>
  [[nodiscard]] std::span<T> as() {
    return {reinterpret_cast<T*>(data.data()), data.size() / sizeof(T)};
  }

  template <class T>
  [[nodiscard]] std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }

  datatype type{};
  serve::shape shape;
  std::vector<std::byte> data;
};

/// All of a model's inputs or outputs, in the order of its signature.
using tensors = std::vector<tensor>;

inline std::size_t bytes_of(const tensors& all) {
  std::size_t bytes = 0;
  for (const tensor& each : all)
    bytes += each.data.size();
  return bytes;
}

} // namespace serve
