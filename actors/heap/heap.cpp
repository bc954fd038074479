// Splitting and merging blocks.

#include "actors/heap/heap.hpp"

#include <cassert>
#include <span>
#include <tuple>
#include <utility>

namespace troupe::detail {
namespace {

// Pages can leave from the middle of a range, so there it is enough to set small blocks apart.
// A segment can only leave whole, so each of its size classes spans just a factor of 16.
constexpr std::size_t paged_classes = 2;
constexpr std::size_t segment_classes = 5;
constexpr std::size_t class_ratio = 16;

/// How many fits a large block is chosen from.
constexpr int fits_compared = 8;

bool is_growing_end(const block& free) noexcept {
  return free.above->state == block::growing_edge;
}

} // namespace

std::uint8_t heap_layout::size_class_of(std::size_t bytes) const noexcept {
  if (paged)
    return is_small(bytes) ? 0 : 1;
  constexpr std::size_t last = segment_classes - 1;
  std::uint8_t size_class = 0;
  for (std::size_t most = unit_bytes / 2; bytes > most && size_class < last; most *= class_ratio)
    ++size_class;
  return size_class;
}

heap::heap(heap_layout layout, block_owner* owner, const progress* finished)
    : layout_(layout), owner_(owner), finished_(finished),
      size_classes_(layout.paged ? paged_classes : segment_classes) {}

block* heap::allocate(std::size_t bytes) {
  assert(bytes % granule == 0 && bytes <= free_bins::max_bytes);
  if (bytes == 0) {
    block& nothing = new_record();
    nothing.memory = {};
    nothing.base = nullptr;
    nothing.ready_after = 0;
    ++allocations_;
    return &nothing;
  }
  const free_bins& bins = size_classes_[layout_.size_class_of(bytes)];
  block* fit = bins.good_fit(bytes);
  if (fit == nullptr)
    return nullptr;

  // The growing end goes last. Its size depends on the past, so a workload that chose it by size
  // would land elsewhere when it was repeated, and might need more pages.
  if (block* inner = is_growing_end(*fit) ? bins.next_fit(*fit, bytes) : nullptr)
    fit = inner;
  return take(fit->next != nullptr && !layout_.is_small(bytes) ? best_of_few(*fit, bytes) : fit,
              bytes);
}

block* heap::allocate(partition& within, std::size_t bytes) {
  assert(bytes % granule == 0 && bytes != 0);
  return take_from(within, bytes <= within.free_bytes ? within.bins.good_fit(bytes) : nullptr,
                   bytes);
}

block* heap::allocate_any_fit(partition& within, std::size_t bytes) {
  return take_from(within, within.bins.find(bytes, [](const block&) { return true; }), bytes);
}

block* heap::take_from(partition& within, block* free, std::size_t bytes) {
  block* taken = take(free, bytes);
  if (taken != nullptr) {
    within.free_bytes -= bytes;
    set_aside_bytes_ -= bytes;
  }
  return taken;
}

/// The smallest and then the lowest, so that among equal holes the upper ones stay free to merge
/// with the growing end.
block* heap::best_of_few(block& fit, std::size_t bytes) const noexcept {
  const auto rank = [](const block& free) {
    return std::tuple{is_growing_end(free), free.memory.size(), free.memory.begin};
  };
  block* best = &fit;
  block* other = fit.next;
  for (int looks = 1; looks < fits_compared && other != nullptr; ++looks, other = other->next)
    if (other->memory.size() >= bytes && rank(*other) < rank(*best))
      best = other;
  return best;
}

void heap::free(block& used) noexcept {
  assert(used.state == block::used && used.users.empty());
  used_bytes_ -= used.memory.size();
  ++frees_;
  if (used.tenants.get() != no_tenant)
    note_tenants(used);
  if (used.memory.empty())
    return recycle(used);
  used.busy = used.memory;
  last_ready_after_ = std::max(last_ready_after_, used.ready_after);
  if (used.partition != nullptr)
    return_to_partition(used);
  make_free(used);
}

block* heap::allocate_any_fit(std::size_t bytes) {
  if (block* quick = allocate(bytes))
    return quick;
  return take(any_fit(bytes), bytes);
}

block* heap::any_fit(std::size_t bytes) const noexcept {
  return size_classes_[layout_.size_class_of(bytes)].find(bytes, [](const block&) { return true; });
}

block* heap::allocate_in_any_class(std::size_t bytes) {
  for (const free_bins& bins : size_classes_)
    if (block* fit = bins.find(bytes, [](const block&) { return true; }))
      return take(fit, bytes);
  return nullptr;
}

std::size_t heap::busy_bytes(const partition* within) const {
  std::size_t bytes = 0;
  if (!may_be_busy())
    return 0;
  for (const free_bins& bins :
       within != nullptr ? std::span{&within->bins, 1} : std::span{size_classes_}) {
    bins.find(0, [&](const block& free) {
      const extent busy = busy_part(free);
      bytes += busy.empty() ? 0 : busy.size();
      return false;
    });
  }
  return bytes;
}

extent heap::busy_part(const block& free) const noexcept {
  if (free.ready_after == 0 || finished_->reached(free.ready_after))
    return {};
  return free.busy.within(free.memory);
}

[[gnu::noinline]] void heap::note_tenants(block& freed) noexcept {
  freed.leave_tenants_in(tenants_, freed.memory);
  freed.tenants.set(no_tenant);
  freed.cleared = false;
}

block& heap::new_record() {
  if (spare_records_ == nullptr) {
    recycle(records_.emplace_back());
    spare_records_->owner = owner_;
  }
  block& record = *std::exchange(spare_records_, spare_records_->next);
  record.state = block::used;
  record.partition = nullptr;
  return record;
}

void heap::reserve_two_records() {
  while (spare_records_ == nullptr || spare_records_->next == nullptr) {
    recycle(records_.emplace_back());
    spare_records_->owner = owner_;
  }
}

void heap::recycle(block& record) noexcept {
  record.next = std::exchange(spare_records_, &record);
}

/// Returns the upper part.
block& heap::split(block& lower, std::byte* at) {
  block& upper = new_record();
  upper.memory = {at, std::exchange(lower.memory.end, at)};
  upper.base = lower.base;
  upper.size_class = lower.size_class;
  upper.partition = lower.partition;
  upper.busy = lower.busy;
  upper.ready_after = lower.ready_after;
  upper.below = &lower;
  upper.above = std::exchange(lower.above, &upper);
  upper.above->below = &upper;
  return upper;
}

void heap::absorb_above(block& lower) noexcept {
  block& upper = *lower.above;
  if ((lower.ready_after | upper.ready_after) != 0) {
    const extent low = busy_part(lower);
    const extent high = busy_part(upper);
    lower.busy = low.hull(high);
    lower.ready_after =
        std::max(low.empty() ? 0 : lower.ready_after, high.empty() ? 0 : upper.ready_after);
  }
  lower.memory.end = upper.memory.end;
  lower.above = upper.above;
  lower.above->below = &lower;
  recycle(upper);
}

/// The lowest bytes of a free block, if there is one.
block* heap::take(block* free, std::size_t bytes) {
  if (free == nullptr)
    return nullptr;
  const extent wanted{free->memory.begin, free->memory.begin + bytes};
  block& taken = isolate(*free, wanted);
  if (taken.busy.within(wanted).empty())
    taken.ready_after = 0;
  used_bytes_ += bytes;
  ++allocations_;
  return &taken;
}

/// Makes `part` a used block of its own. What is left on either side stays free.
block& heap::isolate(block& free, extent part) {
  reserve_two_records(); // First: if the host is out of memory, nothing has changed yet.
  free_bins& bins = bins_of(free);
  bins.erase(free);
  if (part.end != free.memory.end) {
    block& rest = split(free, part.end);
    rest.state = block::free;
    bins.insert(rest);
  }
  if (part.begin == free.memory.begin) {
    free.state = block::used;
    return free;
  }
  block& isolated = split(free, part.begin);
  bins.insert(free);
  return isolated;
}

void heap::make_free(block& piece) noexcept {
  free_bins& bins = bins_of(piece);
  if (piece.above->is_free_in(piece.partition)) {
    bins.erase(*piece.above);
    absorb_above(piece);
  }
  block* merged = &piece;
  if (piece.below != nullptr && piece.below->is_free_in(piece.partition)) {
    merged = piece.below;
    bins.erase(*merged);
    absorb_above(*merged);
  }
  merged->state = block::free;
  bins.insert(*merged);
}

} // namespace troupe::detail
