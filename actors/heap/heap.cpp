#include "actors/heap/heap.hpp"

#include <cassert>
#include <utility>

namespace troupe::detail {
namespace {

// Pages can leave from the middle of a range, so there it is enough to set small blocks apart.
// A segment can only leave whole, so each of its size classes spans just a factor of 16.
constexpr std::size_t paged_classes = 2;
constexpr std::size_t segment_classes = 5;
constexpr std::size_t class_ratio = 16;

bool is(const block* neighbour, block::state_type state) noexcept {
  return neighbour != nullptr && neighbour->state == state;
}

bool is_growing_end(const block& free) noexcept {
  return is(free.above, block::unmapped) && free.above->above == nullptr;
}

bool fills_its_region(const block& piece) noexcept {
  return piece.below == nullptr && piece.above == nullptr;
}

} // namespace

heap::heap(heap_layout layout, block_owner* owner, const progress* finished, tenant_id* with_driver)
    : layout_(layout), owner_(owner), finished_(finished),
      size_classes_(layout.paged ? paged_classes : segment_classes), with_driver_(with_driver) {}

block* heap::allocate(std::size_t bytes) {
  assert(bytes % granule == 0 && bytes <= free_bins::max_bytes);
  if (bytes == 0) {
    block& nothing = new_record();
    nothing.memory = {};
    nothing.base = nullptr;
    nothing.ready_after = 0;
    ++used_blocks_;
    return &nothing;
  }
  const free_bins& bins = size_classes_[size_class_of(bytes)];
  block* fit = bins.good_fit(bytes);
  if (fit == nullptr)
    return nullptr;

  // The growing end goes last. Its size depends on the past, so a workload that chose it by size
  // would land elsewhere when it was repeated, and might need more pages.
  if (block* inner = is_growing_end(*fit) ? bins.next_fit(*fit, bytes) : nullptr)
    fit = inner;
  return &take(*fit, {fit->memory.begin, fit->memory.begin + bytes});
}

void heap::free(block& used) noexcept {
  assert(used.state == block::used && used.users.empty());
  used_bytes_ -= used.memory.size();
  --used_blocks_;
  if (used.tenants.get() != no_tenant)
    note_tenants(used);
  if (used.memory.empty())
    return recycle(used);
  used.busy = used.memory;
  last_ready_after_ = std::max(last_ready_after_, used.ready_after);
  make_free(used);
}

block* heap::allocate_any_fit(std::size_t bytes) {
  if (block* quick = allocate(bytes))
    return quick;
  block* fit = size_classes_[size_class_of(bytes)].find(bytes, [](const block&) { return true; });
  return fit != nullptr ? &take(*fit, {fit->memory.begin, fit->memory.begin + bytes}) : nullptr;
}

block* heap::allocate_idle(std::size_t bytes) {
  assert(bytes % granule == 0 && bytes <= free_bins::max_bytes);
  extent place;
  const auto has_idle_end = [&](const block& free) {
    const extent busy = busy_part(free);
    place = {free.memory.begin, free.memory.begin + bytes};
    if (!place.within(busy).empty())
      place = {free.memory.end - bytes, free.memory.end};
    return place.within(busy).empty();
  };
  for (const free_bins& size_class : size_classes_) {
    if (block* fit = size_class.find(bytes, has_idle_end)) {
      block& taken = take(*fit, place);
      taken.ready_after = 0;
      return &taken;
    }
  }
  return nullptr;
}

std::size_t heap::busy_bytes() const {
  std::size_t bytes = 0;
  if (!may_be_busy())
    return 0;
  for (const free_bins& size_class : size_classes_) {
    size_class.find(0, [&](const block& free) {
      const extent busy = busy_part(free);
      bytes += busy.empty() ? 0 : busy.size();
      return false;
    });
  }
  return bytes;
}

void heap::add_region(extent region, std::size_t for_bytes) {
  block& whole = new_record();
  whole.memory = region;
  whole.base = region.begin;
  whole.below = whole.above = nullptr;
  whole.ready_after = 0;
  whole.size_class = size_class_of(for_bytes);
  regions_.emplace(region.begin, &whole);
  if (layout_.paged)
    return make_unmapped(whole);
  held_bytes_ += region.size();
  note_gained(region);
  make_free(whole);
}

std::optional<heap::growth> heap::plan_growth(std::size_t bytes) const {
  assert(bytes % granule == 0 && bytes <= free_bins::max_bytes);
  std::optional<growth> best;
  for (const auto& [address, gap] : unmapped_) {
    if (gap->size_class != size_class_of(bytes))
      continue;
    const block* at = is(gap->below, block::free) ? gap->below : gap;
    growth plan{.place = {at->memory.begin, at->memory.begin}, .missing = {}};
    for (; at != nullptr && at->state != block::used && plan.place.size() < bytes; at = at->above) {
      const std::size_t share = std::min(at->memory.size(), bytes - plan.place.size());
      plan.place.end += share;
      if (at->state == block::unmapped) {
        plan.missing.push_back(
            {at->memory.begin, at->memory.begin + round_up(share, layout_.unit_bytes)});
        plan.missing_bytes += plan.missing.back().size();
      }
    }
    if (plan.place.size() == bytes && (!best || plan.missing_bytes < best->missing_bytes))
      best = std::move(plan);
  }
  return best;
}

void heap::add_pages(extent pages) {
  assert(unmapped_.contains(pages.begin) && pages.end <= unmapped_.at(pages.begin)->memory.end);
  recycle(new_record()); // First: if the host is out of memory, nothing has changed yet.
  block& gap = *unmapped_.extract(pages.begin).mapped();
  gap.state = block::used;
  gap.ready_after = 0;
  held_bytes_ += pages.size();
  note_gained(pages);
  if (pages.end != gap.memory.end)
    make_unmapped(split(gap, pages.end));
  make_free(gap);
}

std::vector<extent> heap::evict(std::size_t wanted_bytes, spared keep) {
  std::vector<block*> candidates;
  for (const free_bins& size_class : size_classes_) {
    size_class.find(layout_.unit_bytes, [&](block& free) {
      candidates.push_back(&free);
      return false;
    });
  }

  std::vector<extent> evicted;
  const auto count = [&](extent gone) {
    nofail([&] { evicted.push_back(gone); });
    held_bytes_ -= gone.size();
    note_given_back(gone);
    wanted_bytes -= std::min(wanted_bytes, gone.size());
  };
  const auto evict_pages = [&](block& free, extent part) {
    extent pages = whole_pages(free, part);
    if (pages.empty() || wanted_bytes == 0)
      return;
    if (wanted_bytes < pages.size())
      pages.begin = pages.end - round_up(wanted_bytes, layout_.unit_bytes);
    make_unmapped(isolate(free, pages));
    count(pages);
  };

  for (block* free : candidates) {
    const extent all = free->memory;
    const extent staying = busy_part(*free).hull(keep.pages.within(all));
    if (layout_.paged && staying.empty()) {
      evict_pages(*free, all);
    } else if (layout_.paged) {
      // The upper side first, which leaves the lower side with this record.
      evict_pages(*free, {staying.end, all.end});
      evict_pages(*free, {all.begin, staying.begin});
    } else if (wanted_bytes != 0 && staying.empty() && fills_its_region(*free) &&
               all.size() < keep.segments_from) {
      size_classes_[free->size_class].erase(*free);
      count(remove_region(*free));
    }
  }
  assert(is_consistent());
  return evicted;
}

std::vector<extent> heap::take_empty_ranges() {
  std::vector<extent> ranges;
  ranges.reserve(unmapped_.size());
  std::erase_if(unmapped_, [&](const auto& entry) {
    const bool empty = fills_its_region(*entry.second);
    if (empty)
      ranges.push_back(remove_region(*entry.second));
    return empty;
  });
  return ranges;
}

/// Visits each block that has memory, by address, and says whether a segment or a run begins there.
template <class Fn>
void heap::for_each_mapped(Fn visit) const {
  for (const auto& [base, lowest] : regions_)
    for (const block* at = lowest; at != nullptr; at = at->above)
      if (at->state != block::unmapped)
        visit(*at, at == lowest || is(at->below, block::unmapped));
}

std::vector<extent> heap::memory() const {
  std::vector<extent> runs;
  for_each_mapped([&](const block& each, bool begins_run) {
    if (begins_run)
      runs.push_back(each.memory);
    runs.back().end = each.memory.end;
  });
  return runs;
}

void heap::describe(std::vector<snapshot::segment>& segments) const {
  using piece = snapshot::piece;
  for_each_mapped([&](const block& each, bool begins_run) {
    if (begins_run)
      segments.push_back({owner_, each.size_class == 0, {}});
    segments.back().pieces.push_back(
        each.state == block::free
            ? piece{each.memory, 0, piece::cached, {}}
            : piece{each.memory, each.requested_bytes,
                    each.pending.is_set() ? piece::pending : piece::live, each.purpose});
  });
}

void heap::find_buffers(extent range, std::vector<aliases::owner>& found) const {
  for (auto next = std::make_reverse_iterator(regions_.lower_bound(range.end));
       next != regions_.rend(); ++next) {
    for (block* at = next->second; at != nullptr && at->memory.begin < range.end; at = at->above)
      if (at->state == block::used && at->purpose == block_purpose::buffer &&
          !at->pending.is_set() && at->memory.end > range.begin)
        found.push_back({at, at->drops.get()});
    if (next->first <= range.begin)
      return;
  }
}

std::vector<extent> heap::abandon() {
  assert(is_consistent());
  std::vector<extent> regions;
  for (const auto& [base, lowest] : std::exchange(regions_, {})) {
    const block* highest = lowest;
    while (highest->above != nullptr)
      highest = highest->above;
    regions.push_back({base, highest->memory.end});
  }
  held_bytes_ = 0;
  return regions;
}

std::uint8_t heap::size_class_of(std::size_t bytes) const noexcept {
  if (layout_.paged)
    return bytes > layout_.unit_bytes / 2 ? 1 : 0;
  constexpr std::size_t last = segment_classes - 1;
  std::uint8_t size_class = 0;
  for (std::size_t most = layout_.unit_bytes / 2; bytes > most && size_class < last;
       most *= class_ratio)
    ++size_class;
  return size_class;
}

extent heap::busy_part(const block& free) const noexcept {
  if (free.ready_after == 0 || finished_->reached(free.ready_after))
    return {};
  return free.busy.within(free.memory);
}

extent heap::whole_pages(const block& in, extent part) const noexcept {
  const auto offset = [&](const std::byte* at) { return static_cast<std::size_t>(at - in.base); };
  return {in.base + round_up(offset(part.begin), layout_.unit_bytes),
          in.base + (offset(part.end) & ~(layout_.unit_bytes - 1))};
}

[[gnu::noinline]] void heap::note_tenants(block& freed) noexcept {
  freed.leave_tenants_in(tenants_, freed.memory);
  freed.tenants.set(no_tenant);
  freed.cleared = false;
}

// No driver promises to clear what it hands out again within one process.
void heap::note_gained(extent memory) noexcept {
  if (with_driver_ != nullptr)
    tenants_.set(memory, *with_driver_);
}

void heap::note_given_back(extent memory) noexcept {
  if (with_driver_ != nullptr)
    *with_driver_ = either(*with_driver_, tenants_.tenants_in(memory));
  tenants_.set(memory, no_tenant);
}

block& heap::new_record() {
  if (spare_records_ == nullptr) {
    recycle(records_.emplace_back());
    spare_records_->owner = owner_;
  }
  block& record = *std::exchange(spare_records_, spare_records_->next);
  record.state = block::used;
  return record;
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
  upper.busy = lower.busy;
  upper.ready_after = lower.ready_after;
  upper.below = &lower;
  upper.above = std::exchange(lower.above, &upper);
  if (upper.above != nullptr)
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
  if (lower.above != nullptr)
    lower.above->below = &lower;
  recycle(upper);
}

block& heap::take(block& free, extent wanted) {
  block& taken = isolate(free, wanted);
  if (taken.busy.within(wanted).empty())
    taken.ready_after = 0;
  used_bytes_ += wanted.size();
  ++used_blocks_;
  return taken;
}

/// Makes `part` a used block of its own. What is left on either side stays free.
block& heap::isolate(block& free, extent part) {
  // Records first: if the host is out of memory, nothing has changed yet.
  if (spare_records_ == nullptr || spare_records_->next == nullptr) {
    block& first = new_record();
    recycle(new_record());
    recycle(first);
  }

  free_bins& bins = size_classes_[free.size_class];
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
  free_bins& bins = size_classes_[piece.size_class];
  if (is(piece.above, block::free)) {
    bins.erase(*piece.above);
    absorb_above(piece);
  }
  block* merged = &piece;
  if (is(piece.below, block::free)) {
    merged = piece.below;
    bins.erase(*merged);
    absorb_above(*merged);
  }
  merged->state = block::free;
  bins.insert(*merged);
}

void heap::make_unmapped(block& piece) {
  piece.state = block::unmapped;
  piece.ready_after = 0;
  if (is(piece.above, block::unmapped)) {
    unmapped_.erase(piece.above->memory.begin);
    absorb_above(piece);
  }
  if (is(piece.below, block::unmapped))
    absorb_above(*piece.below);
  else
    nofail([&] { unmapped_.emplace(piece.memory.begin, &piece); });
}

extent heap::remove_region(block& whole) noexcept {
  regions_.erase(whole.base);
  recycle(whole);
  return whole.memory;
}

} // namespace troupe::detail
