#pragma once

#include "troupe/fwd.hpp"

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

namespace troupe {

/// An amount of memory, in bytes or as a share of a device.
class TROUPE_API memory_size {
public:
  constexpr memory_size(std::size_t bytes) noexcept : bytes_(bytes) {}

  /// 0.8 would be no bytes at all. For a share, use `percent`.
  template <std::floating_point Number>
  memory_size(Number) = delete;

  /// A share of the device. Throws `invalid_argument` unless it is from 0 to 100.
  static memory_size percent(double share);

  /// Reads "4096", "512MiB", "1.5 GB" or "80%", in either case. `kB` to `TB` are powers of 1000;
  /// `KiB` to `TiB` and a bare `K` to `T` are powers of 1024. Throws `invalid_argument`, also
  /// for a fraction with no unit, such as "0.8" or "1.0".
  static memory_size parse(std::string_view text);

  /// The amount on a device that has `capacity` bytes.
  [[nodiscard]] std::size_t bytes_of(std::size_t capacity) const noexcept;

private:
  std::size_t bytes_;
  double percent_ = 0;
};

/// Writes a byte count for people: "512 B", "1.50 GiB".
TROUPE_API std::string format_bytes(std::size_t bytes);

} // namespace troupe
