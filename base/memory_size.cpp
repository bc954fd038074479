#include "troupe/memory_size.hpp"

#include "base/text.hpp"
#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>

#include <array>
#include <cmath>
#include <limits>

namespace troupe {
namespace {

/// The bytes in a unit such as "mib", or nothing if it is not one.
std::optional<std::size_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes")
    return 1;
  const std::size_t prefix = std::string_view{"kmgt"}.find(unit.front());
  unit.remove_prefix(1);
  if (prefix == std::string_view::npos ||
      !(unit.empty() || unit == "i" || unit == "ib" || unit == "b"))
    return std::nullopt;
  std::size_t bytes = 1;
  for (std::size_t power = 0; power <= prefix; ++power)
    bytes *= unit == "b" ? 1000U : 1024U;
  return bytes;
}

} // namespace

memory_size memory_size::percent(double share) {
  if (!(share >= 0 && share <= 100))
    throw error{errc::invalid_argument, fmt::format("{}% is not from 0% to 100%", share)};
  memory_size result{0};
  result.percent_ = share;
  return result;
}

memory_size memory_size::parse(std::string_view text) {
  const auto refusal = [text](std::string_view reason) {
    return error{errc::invalid_argument, fmt::format(R"("{}" is not a size: {})", text, reason)};
  };
  const std::string whole = detail::folded(text);
  const std::size_t digits = std::min(whole.size(), whole.find_first_not_of("0123456789."));
  const std::string_view number = std::string_view{whole}.substr(0, digits);
  const std::string_view unit = detail::trimmed(std::string_view{whole}.substr(digits));

  const auto amount = detail::to_number<double>(number);
  if (amount && unit == "%")
    return percent(*amount);
  const auto scale = unit_bytes(unit);
  if (!amount || !scale)
    throw refusal("write it like 4096, 512MiB, 1.5 GB or 80%");
  // Other programs write the whole device as 1.0. A count of bytes that went through a
  // floating-point type also ends in .0, but is far larger.
  const bool is_share =
      unit.empty() && number.find('.') != std::string_view::npos && *amount <= 100;
  if (is_share || (*scale == 1 && *amount != std::floor(*amount)))
    throw refusal("a fraction needs a unit; write it like 100%, 80%, 512MiB or 1.5 GB");

  // Whole numbers stay exact, which a double would not keep them.
  const auto count = detail::to_number<std::size_t>(number);
  if (count && *count <= std::numeric_limits<std::size_t>::max() / *scale)
    return *count * *scale;
  const double bytes = std::round(*amount * static_cast<double>(*scale));
  if (bytes >= 0x1p64)
    throw refusal("it does not fit in 64 bits");
  return static_cast<std::size_t>(bytes);
}

std::size_t memory_size::bytes_of(std::size_t capacity) const noexcept {
  const long double share = static_cast<long double>(capacity) * percent_ / 100;
  return bytes_ + (percent_ == 100 ? capacity : static_cast<std::size_t>(share));
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1023.995; amount /= 1024) // What would print as 1024.00.
    ++unit;
  return fmt::format("{:.2f} {}", amount, units[unit]);
}

} // namespace troupe
