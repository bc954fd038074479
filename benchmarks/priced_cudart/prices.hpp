#pragma once

// What a call costs the host, in microseconds. These are medians on an H100, as
// tests/gpu/driver_costs.cpp measures them. A call that is not here is counted, and costs nothing.

#include <array>
#include <cstddef>

namespace priced::price {

using by_size = std::array<double, 4>;

// clang-format off
inline constexpr by_size sizes_mib      {   2,    20,    128,    1024};
inline constexpr by_size create         { 7.8,   7.6,    8.5,      32};
inline constexpr by_size map            { 0.7,   0.6,    0.7,     0.7};
inline constexpr by_size set_access     {  21,    20,     34,      57}; // For each mapping.
inline constexpr by_size unmap          {  15,    14,     22,      30}; // For each mapping.
inline constexpr by_size release        { 9.3,    16,     39,     252};
inline constexpr by_size allocate       {  47,    56,    141,      73};
inline constexpr by_size free           {  32,    39,     95,     282};
inline constexpr by_size allocate_pinned{ 470, 4'869, 41'297, 8 * 41'297}; // The last is scaled.
inline constexpr by_size free_pinned    { 204, 1'720, 10'812, 8 * 10'812}; // The last is scaled.

inline constexpr double create_spinning_event = 0.2;
inline constexpr double create_blocking_event = 0.4;
inline constexpr double record_spinning_event = 0.23;
inline constexpr double record_blocking_event = 1.14;
inline constexpr double query                 = 1;   // Also the least that a host's wait costs.
inline constexpr double stream_wait           = 0.3;
inline constexpr double capture_status        = 0.1;
inline constexpr double launch                = 3.5; // Also a copy or a fill.
// clang-format on

/// On the line between the two nearest sizes, and in proportion above the largest.
constexpr double of(const by_size& prices, std::size_t bytes) {
  const double mib = static_cast<double>(bytes) / (1U << 20U);
  if (mib <= sizes_mib.front())
    return prices.front();
  for (std::size_t above = 1; above < sizes_mib.size(); ++above) {
    const std::size_t below = above - 1;
    const double share = (mib - sizes_mib[below]) / (sizes_mib[above] - sizes_mib[below]);
    if (share <= 1)
      return prices[below] + share * (prices[above] - prices[below]);
  }
  return prices.back() * mib / sizes_mib.back();
}

} // namespace priced::price
