#include "statistics.hpp"

#include "segments.hpp"

#include <algorithm>

namespace troupe_torch {
namespace {

constexpr std::size_t largest_small_block = std::size_t{1} << 20U;
constexpr auto both = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
constexpr auto small_pool = static_cast<std::size_t>(c10::CachingAllocator::StatType::SMALL_POOL);
constexpr auto large_pool = static_cast<std::size_t>(c10::CachingAllocator::StatType::LARGE_POOL);

void move_to(tally& figure, bool small, std::size_t value) noexcept {
  const auto before =
      static_cast<std::size_t>(figure.read()[small ? small_pool : large_pool].current);
  if (value >= before)
    figure.add(small, value - before);
  else
    figure.remove(small, before - value);
}

/// For amounts whose blocks' sizes are not known here. They count as large.
void add_untallied(c10::CachingAllocator::StatArray& figure, std::size_t amount) noexcept {
  for (const std::size_t part : {both, large_pool}) {
    figure[part].current += static_cast<std::int64_t>(amount);
    figure[part].peak = std::max(figure[part].peak, figure[part].current);
  }
}

} // namespace

void statistics::allocated(std::size_t requested_bytes) noexcept {
  const bool small = requested_bytes <= largest_small_block;
  tensors_.add(small, 1);
  bytes_.add(small, rounded(requested_bytes));
  requested_bytes_.add(small, requested_bytes);
}

void statistics::freed(std::size_t requested_bytes) noexcept {
  const bool small = requested_bytes <= largest_small_block;
  tensors_.remove(small, 1);
  bytes_.remove(small, rounded(requested_bytes));
  requested_bytes_.remove(small, requested_bytes);
}

caching::DeviceStats statistics::read(const caching::DeviceStats& native, std::size_t lent_bytes) {
  const std::lock_guard held{reading_};
  troupe_stats now{};
  check(troupe_get_stats(device_, &now, sizeof now));
  count_segments(now);

  caching::DeviceStats all = native;
  all.active = all.allocation = tensors_.read();
  all.active_bytes = all.allocated_bytes = bytes_.read();
  all.requested_bytes = requested_bytes_.read();
  add_untallied(all.active, now.pending_blocks);
  add_untallied(all.active_bytes, now.pending_bytes);

  const auto pools_bytes = static_cast<std::size_t>(native.reserved_bytes[both].current);
  const std::size_t foreign_bytes = pools_bytes - std::min(pools_bytes, lent_bytes);
  all.segment = segments_.read();
  all.reserved_bytes = reserved_bytes_.read();
  add_untallied(all.reserved_bytes, foreign_bytes);
  peak_reserved_bytes_ = std::max({peak_reserved_bytes_, all.reserved_bytes[both].peak,
                                   static_cast<std::int64_t>(now.peak_reserved_bytes)});
  all.reserved_bytes[both].peak = peak_reserved_bytes_;

  all.num_device_alloc = all.segment[both].allocated;
  all.num_device_free = all.segment[both].freed;
  all.num_alloc_retries = retries;
  all.num_ooms = shortages;
  return all;
}

void statistics::reset_peaks() {
  const std::lock_guard held{reading_};
  troupe_stats now{};
  check(troupe_reset_peaks(device_));
  check(troupe_get_stats(device_, &now, sizeof now));
  count_segments(now);
  for (tally* each : {&tensors_, &bytes_, &requested_bytes_, &segments_, &reserved_bytes_})
    each->reset_peak();
  peak_reserved_bytes_ = 0;
}

void statistics::reset_accumulated() {
  const std::lock_guard held{reading_};
  for (tally* each : {&tensors_, &bytes_, &requested_bytes_, &segments_, &reserved_bytes_})
    each->reset_accumulated();
  retries = shortages = 0;
}

// Segments change only with a driver call, so a program in its stride never pays for the walk.
void statistics::count_segments(const troupe_stats& now) {
  if (std::exchange(counted_at_, now.driver_calls) == now.driver_calls)
    return;
  const std::vector<SegmentInfo> all = walk_segments(device_, {});
  for (const bool small : {true, false}) {
    std::size_t count = 0;
    std::size_t bytes = 0;
    for (const SegmentInfo& each : all) {
      count += each.is_large != small ? 1 : 0;
      bytes += each.is_large != small ? each.total_size : 0;
    }
    move_to(segments_, small, count);
    move_to(reserved_bytes_, small, bytes);
  }
}

} // namespace troupe_torch
