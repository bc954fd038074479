#include "troupe/error.hpp"
#include "troupe/packing.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace troupe {

std::vector<std::optional<std::size_t>> pack(std::span<const packing_item> items,
                                             std::size_t capacity, const packing_options& options) {
  if (!std::has_single_bit(options.alignment))
    throw error{errc::invalid_argument,
                fmt::format("pack: the alignment {} is not a power of two", options.alignment)};
  for (std::size_t index = 0; index < items.size(); ++index)
    if (items[index].upper < items[index].lower)
      throw error{errc::invalid_argument,
                  fmt::format("pack: item {} ends before it begins", index)};

  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) {
    return std::pair{items[index].accesses, items[index].bytes};
  });

  std::vector<std::optional<std::size_t>> offsets(items.size());
  std::vector<std::size_t> placed; // By offset.
  for (const std::size_t index : order) {
    if (options.stop != nullptr && options.stop->stop_requested())
      break;
    const packing_item& item = items[index];
    std::size_t offset = 0;
    for (const std::size_t other : placed) {
      if (std::max(item.lower, items[other].lower) >= std::min(item.upper, items[other].upper))
        continue;
      if (*offsets[other] >= offset && *offsets[other] - offset >= item.bytes)
        break;
      const std::size_t end = *offsets[other] + items[other].bytes;
      offset = std::max(offset, end + std::min(capacity - end, -end % options.alignment));
    }
    if (item.bytes > capacity - offset)
      continue;
    offsets[index] = offset;
    placed.insert(std::ranges::upper_bound(placed, offset, {},
                                           [&](std::size_t other) { return *offsets[other]; }),
                  index);
  }
  return offsets;
}

} // namespace troupe
