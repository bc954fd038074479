#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>

namespace troupe::detail {

/// Every block's size and address is a multiple of this.
inline constexpr std::size_t granule = 256;

/// @pre `unit` is a power of two, and the result fits.
constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) noexcept {
  assert(std::has_single_bit(unit) && bytes + unit - 1 >= bytes);
  return (bytes + unit - 1) & ~(unit - 1);
}

/// The size of the block that serves a request. One too large to round stays too large for any.
constexpr std::size_t block_size_for(std::size_t bytes) noexcept {
  return bytes > SIZE_MAX - granule ? bytes : round_up(bytes, granule);
}

/// A run of addresses.
struct extent {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(end - begin); }

  [[nodiscard]] bool covers(extent other) const noexcept {
    return begin <= other.begin && other.end <= end;
  }

  [[nodiscard]] extent within(extent other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }

  /// The shortest run that covers both.
  [[nodiscard]] extent hull(extent other) const noexcept {
    if (empty() || other.empty())
      return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

} // namespace troupe::detail
