// How much a heap takes from the driver while the limit has room, and what it gives back first.

#include "actors/device/heap_miss.hpp"

#include <algorithm>
#include <bit>

namespace troupe::detail {
namespace {

/// A heap that grows without freeing, as when a model loads, maps this share of that growth ahead.
constexpr std::size_t growth_ahead_share = 32;
constexpr std::size_t most_ahead = std::size_t{64} << 20;

/// Once the cache is this share of the peak, a heap gives back what cannot serve it before it
/// grows.
constexpr std::size_t ample_cache_share = 5;

/// Of pages, that is only the large mappings, and only for a huge block.
constexpr std::size_t huge_block = std::size_t{128} << 20;
constexpr std::size_t large_mapping = std::size_t{32} << 20;

/// A segment that replaces outgrown ones is for as many blocks as make this share of the peak, up
/// to a number. Each may grow by a share of its size.
constexpr std::size_t shared_segment_share = 8;
constexpr std::size_t most_blocks_per_segment = 16;
constexpr std::size_t headroom_share = 8;

/// Differs before and after the start of any capture.
std::uint32_t captures_begun(const device_state& device) noexcept {
  std::uint32_t count = 0;
  device.streams.for_each([&](const stream_state& each) { count += each.captures_begun.get(); });
  return count;
}

} // namespace

status heap_set::grow(const miss& asked) {
  lend_since(asked.earlier_recalls); // The driver takes its time, and other streams need not wait.
  const growth_plan plan = source_.plan(asked.grower, asked.bytes, /*thorough=*/false);
  member& asking = asked.asking;
  if (std::exchange(asking.frees_at_growth, asked.own.frees()) != asked.own.frees())
    asking.unbroken_growth = 0;

  const bool by_segment = plan.needs_new_region() && source_.uses_segments();
  std::size_t ample_bytes = 0;
  if (asked.for_graphs()) {
    ample_bytes = by_segment ? pool_segment_bytes(asked) : 0;
  } else if (&asked.grower != central_ && by_segment) {
    ample_bytes =
        asked.for_carve_out || asked.keeps_segments ? 0 : replace_outgrown_segments(asked, plan);
  } else if (&asked.grower != central_) {
    move_large_mappings(asked, plan);
    ample_bytes = std::min(asking.unbroken_growth / growth_ahead_share, most_ahead);
  }
  const std::size_t before = asked.own.held_bytes();
  const status grown = source_.grow(asked.grower, asked.bytes, plan, ample_bytes);
  asking.unbroken_growth += asked.own.held_bytes() - before;
  return grown;
}

/// By how much the growth would take the cache past an ample one.
std::size_t heap_set::excess_after(const miss& asked, const growth_plan& plan) noexcept {
  const memory_stats now = account_.snapshot();
  peak_used_bytes_ =
      std::max(peak_used_bytes_, now.reserved_bytes - now.cached_bytes + asked.bytes);
  const std::size_t after = source_.staying_bytes() + plan.missing_bytes;
  return after - std::min(after, peak_used_bytes_ + peak_used_bytes_ / ample_cache_share);
}

// A few huge blocks leave holes that fit nothing, and their mappings are cheap to move.
void heap_set::move_large_mappings(const miss& asked, const growth_plan& plan) {
  const std::size_t excess = asked.bytes >= huge_block ? excess_after(asked, plan) : 0;
  if (excess == 0)
    return;
  std::vector<extent> evicted;
  source_.evict(asked.own, excess,
                {.pages = plan.place, .segments_from = 0, .mappings_under = large_mapping},
                evicted);
  source_.give_back(evicted);
}

// Requests that keep rising leave a trail of segments that none of them fits. Those go back, for
// one with room to rise further, in which neighbours can merge. Returns its size, or zero.
//
// Near the limit they stay, since the reaper may be long in freeing them, and until then they could
// serve nobody.
std::size_t heap_set::replace_outgrown_segments(const miss& asked, const growth_plan& plan) {
  if (excess_after(asked, plan) == 0)
    return 0;

  // A workload that repeats may take back what it lost, and more, so that it comes to rest.
  const std::size_t after = source_.staying_bytes() + plan.missing_bytes;
  const bool uses_more = peak_used_bytes_ > last_replacement_.peak_used_bytes;
  if (after <= last_replacement_.reserved_bytes || (!uses_more && after <= 2 * peak_used_bytes_))
    return 0;

  const std::size_t blocks = std::clamp<std::size_t>(
      peak_used_bytes_ / shared_segment_share / asked.bytes, 1, most_blocks_per_segment);
  std::size_t roomy = blocks * (asked.bytes + asked.bytes / headroom_share);
  if (kind_ == memory_kind::pinned) // It is slow to lock, and the host has more to spare.
    roomy = std::max(roomy, std::bit_ceil(asked.bytes));
  if (!source_.has_plenty(roomy) ||
      source_.free_segment_bytes(asked.own, asked.size_class) < blocks * asked.bytes / 2)
    return 0;

  const bool outgrown_before = last_replacement_.reserved_bytes != 0; // Once is no trend.
  last_replacement_ = {after, peak_used_bytes_};
  std::vector<extent> evicted;
  source_.evict(asked.own, SIZE_MAX, {.classes_above = asked.size_class}, evicted);
  source_.give_back(evicted);
  return outgrown_before ? roomy : 0;
}

// Earlier graphs replay on the segments that a later one has outgrown, so those must stay. After
// its first capture, a pool's segments therefore come in sizes that double, from the largest then.
std::size_t heap_set::pool_segment_bytes(const miss& asked) noexcept {
  member& pool = asked.asking;
  const std::uint32_t capture = captures_begun(device_);
  if (pool.first_segment_bytes == 0)
    pool.first_capture = capture;
  if (pool.first_capture == capture) {
    pool.first_segment_bytes = std::max(pool.first_segment_bytes, asked.bytes);
    return asked.bytes;
  }
  std::size_t size = pool.first_segment_bytes;
  while (size >= 2 * asked.bytes)
    size /= 2;
  while (size < asked.bytes)
    size *= 2;
  return size;
}

} // namespace troupe::detail
