// The memory that a heap holds: taking ranges in, giving them up, and listing them.

#include "actors/heap/heap.hpp"

#include <cassert>
#include <utility>

namespace troupe::detail {
namespace {

void link(block* lower, block& upper) noexcept {
  upper.below = lower;
  if (lower != nullptr)
    lower->above = &upper;
}

void make_edge(block& record, block& highest, block::state_type kind) noexcept {
  record.state = kind;
  record.memory = {highest.memory.end, highest.memory.end};
  record.above = nullptr;
  link(&highest, record);
}

} // namespace

void heap::add(const idle_range& lent, partition* within) noexcept {
  const auto [begin, end] = lent.memory;
  assert(begin < end && lent.memory.size() % granule == 0);
  nofail([this] { reserve_two_records(); });
  block& piece = new_record();
  piece.memory = lent.memory;
  piece.base = lent.base;
  piece.size_class = lent.size_class;
  piece.ready_after = 0;
  piece.below = nullptr;

  const auto next = runs_.lower_bound(begin);
  auto own = next != runs_.begin() ? std::prev(next) : runs_.end();
  if (own != runs_.end() && own->second.edge->memory.end == begin &&
      own->second.lowest->base == lent.base) {
    link(own->second.edge->below, piece);
    recycle(*own->second.edge);
  } else {
    own = nofail([&, at = begin] { return runs_.emplace_hint(next, at, run{&piece, nullptr}); });
  }

  if (next != runs_.end() && next->first == end && next->second.lowest->base == lent.base) {
    link(&piece, *next->second.lowest);
    own->second.edge = next->second.edge;
    runs_.erase(next);
  } else {
    own->second.edge = &new_record();
    make_edge(*own->second.edge, piece, lent.grows ? block::growing_edge : block::edge);
  }
  held_bytes_ += lent.memory.size();
  tenants_.set(lent.memory, lent.tenants);
  piece.partition = within;
  count_free_in(within, lent.memory.size());
  make_free(piece);
}

std::vector<idle_range> heap::take_idle(const idle_search& search, const picker& pick) {
  std::vector<std::pair<block*, extent>> chosen;
  std::size_t wanted = search.wanted_bytes;
  std::size_t looks = 0;
  const auto consider = [&](block& free, extent idle) {
    if (wanted == 0 || idle.empty() || idle.size() < search.least_bytes)
      return;
    if (const extent part = pick ? pick(idle, wanted, free) : idle; !part.empty()) {
      assert(idle.covers(part));
      chosen.emplace_back(&free, part);
      wanted -= std::min(wanted, part.size());
    }
  };
  const auto look_at = [&](block& free) {
    const extent all = free.memory;
    if (const extent staying = busy_part(free).hull(search.spared.within(all)); staying.empty()) {
      consider(free, all);
    } else { // The upper side first, whose removal leaves the lower side with this record.
      consider(free, {staying.end, all.end});
      consider(free, {all.begin, staying.begin});
    }
    return wanted == 0 || ++looks == search.most_looks;
  };

  const auto look_in = [&](const free_bins& bins) {
    if (search.largest_first)
      bins.find_from_largest(search.least_bytes, look_at);
    else
      bins.find(search.least_bytes, look_at);
  };

  if (search.within != nullptr)
    look_in(search.within->bins);
  else
    for (std::size_t each = 0; each < size_classes_.size() && wanted != 0; ++each)
      if (!search.size_class || each == *search.size_class)
        look_in(size_classes_[each]);

  std::vector<idle_range> taken;
  taken.reserve(chosen.size());
  for (const auto& [free, part] : chosen)
    taken.push_back(remove(*free, part));
  return taken;
}

idle_range heap::remove(block& free, extent part) noexcept {
  nofail([this] { reserve_two_records(); });
  block& gone = isolate(free, part);
  count_free_out(gone.partition, part.size());
  block* below = gone.below;
  block& above = *gone.above;
  const idle_range range{part, gone.base, gone.size_class, above.state == block::growing_edge,
                         tenants_.tenants_in(part)};

  const auto own = std::prev(runs_.upper_bound(part.begin));
  const block::state_type kind_of_edge = above.is_edge() ? above.state : block::edge;
  if (above.is_edge()) {
    recycle(above);
  } else {
    above.below = nullptr;
    nofail([&] { runs_.emplace_hint(std::next(own), part.end, run{&above, own->second.edge}); });
  }
  if (below != nullptr) {
    make_edge(gone, *below, kind_of_edge);
    own->second.edge = &gone;
  } else {
    recycle(gone);
    runs_.erase(own);
  }
  held_bytes_ -= part.size();
  tenants_.set(part, no_tenant);
  return range;
}

void heap::for_each_free_end(std::uint8_t size_class, std::size_t most_looks,
                             const std::function<void(const block&)>& visit) const {
  size_classes_[size_class].find_from_largest(0, [&](const block& free) {
    if (free.below == nullptr || free.above->is_edge())
      visit(free);
    return --most_looks == 0;
  });
}

const block* heap::free_from(std::byte* begin) const noexcept {
  const auto found = runs_.find(begin);
  const block* lowest = found != runs_.end() ? found->second.lowest : nullptr;
  return lowest != nullptr && lowest->is_free_in(nullptr) ? lowest : nullptr;
}

const block* heap::free_up_to(std::byte* end) const noexcept {
  const auto next = runs_.lower_bound(end);
  const block* highest = next != runs_.begin() ? std::prev(next)->second.edge->below : nullptr;
  return highest != nullptr && highest->memory.end == end && highest->is_free_in(nullptr) ? highest
                                                                                          : nullptr;
}

void heap::describe(std::vector<snapshot::segment>& runs) const {
  using piece = snapshot::piece;
  for (const auto& [begin, each] : runs_) {
    runs.push_back({owner_, each.lowest->base, each.lowest->size_class == 0, {}});
    for (const block* at = each.lowest; at != each.edge; at = at->above)
      runs.back().pieces.push_back(at->state == block::free
                                       ? piece{at->memory, 0, piece::cached, {}}
                                       : piece{at->memory, at->requested_bytes,
                                               at->pending.is_set() ? piece::pending : piece::live,
                                               at->purpose});
  }
}

void heap::find_buffers(extent range, std::vector<aliases::owner>& found) const {
  for (auto next = std::make_reverse_iterator(runs_.lower_bound(range.end));
       next != runs_.rend() && next->second.edge->memory.end > range.begin; ++next)
    for (block* at = next->second.lowest; at != nullptr && at->memory.begin < range.end;
         at = at->above)
      if (at->state == block::used && at->purpose == block_purpose::buffer &&
          !at->pending.is_set() && at->memory.end > range.begin)
        found.push_back({at, at->drops.get()});
}

} // namespace troupe::detail
