// Moving a heap's memory into partitions and out of them.

#include "actors/heap/heap.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

bool any_block(const block&) noexcept {
  return true;
}

void count_in(partition& within, std::size_t bytes) noexcept {
  within.held_bytes += bytes;
  within.whole->add_excess(bytes);
  nofail([&] { within.bins.make_room(within.held_bytes); });
}

void count_out(partition& within, std::size_t bytes) noexcept {
  within.held_bytes -= bytes;
  within.whole->cut_excess(bytes);
}

} // namespace

partition* heap::look_up_partition(const carve_out& whole) noexcept {
  const auto found = partitions_.find(&whole);
  return found != partitions_.end() ? last_partition_ = &found->second : nullptr;
}

partition& heap::open_partition(const std::shared_ptr<carve_out>& whole) {
  if (partition* known = partition_of(*whole))
    return *known;
  return partitions_.emplace(whole.get(), partition{whole}).first->second;
}

void heap::end_partition(partition& ended) noexcept {
  assert(ended.free_bytes == 0);
  ended.ended = true;
  if (ended.held_bytes != 0)
    return;
  last_partition_ = nullptr;
  partitions_.erase(ended.whole.get());
}

void heap::set_aside(block& used, partition& within) noexcept {
  assert(used.state == block::used && !used.memory.empty());
  if (partition* earlier = std::exchange(used.partition, &within))
    count_out(*earlier, used.memory.size());
  count_in(within, used.memory.size());
}

void heap::set_aside(std::size_t bytes, partition& within) noexcept {
  while (bytes != 0) {
    block* largest = nullptr;
    for (const free_bins& bins : size_classes_)
      if (block* found = bins.find_from_largest(0, any_block);
          found != nullptr && (largest == nullptr || found->memory.size() > largest->memory.size()))
        largest = found;
    if (largest == nullptr)
      return;
    const std::size_t share = std::min(bytes, largest->memory.size());
    move_free(*largest, {largest->memory.begin, largest->memory.begin + share}, &within);
    bytes -= share;
  }
}

void heap::release(partition& within, std::size_t bytes) noexcept {
  // Blocks of nearly one size share a bin, in no order.
  const block* largest = nullptr;
  if (bytes < within.free_bytes) {
    within.bins.find(0, [&](const block& each) {
      largest = largest == nullptr || each.memory.size() > largest->memory.size() ? &each : largest;
      return false;
    });
  }
  const auto goes_next = [&](const block& each) {
    return &each != largest || each.memory.size() == within.free_bytes;
  };
  while (bytes != 0 && within.free_bytes != 0) {
    block& smallest = *within.bins.find(0, goes_next);
    const std::size_t share = std::min(bytes, smallest.memory.size());
    move_free(smallest, {smallest.memory.end - share, smallest.memory.end}, nullptr);
    bytes -= share;
  }
}

void heap::move_free(block& free, extent part, partition* to) noexcept {
  nofail([this] { reserve_two_records(); });
  block& moved = isolate(free, part);
  count_free_out(std::exchange(moved.partition, to), part.size());
  count_free_in(to, part.size());
  make_free(moved);
}

void heap::return_to_partition(block& freed) noexcept {
  partition& within = *freed.partition;
  const std::size_t bytes = freed.memory.size();
  if (!within.whole->try_give_up(bytes)) {
    assert(!within.ended);
    within.free_bytes += bytes;
    set_aside_bytes_ += bytes;
    return;
  }
  freed.partition = nullptr;
  within.held_bytes -= bytes;
  if (within.ended)
    end_partition(within);
}

void heap::count_free_in(partition* within, std::size_t bytes) noexcept {
  if (within == nullptr)
    return;
  count_in(*within, bytes);
  within->free_bytes += bytes;
  set_aside_bytes_ += bytes;
}

void heap::count_free_out(partition* within, std::size_t bytes) noexcept {
  if (within == nullptr)
    return;
  count_out(*within, bytes);
  within->free_bytes -= bytes;
  set_aside_bytes_ -= bytes;
}

} // namespace troupe::detail
