// Recalling and lending heaps, and giving their memory back.

#include "actors/device/heap_set.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace troupe::detail {
namespace {

const shared_heap* pool_of(const snapshot::segment& run) noexcept {
  const auto* shared = static_cast<const shared_heap*>(run.heap);
  return shared->is_set_aside() ? shared : nullptr;
}

} // namespace

heap_set::heap_set(device_state& device, memory_kind kind)
    : device_(device), kind_(kind), account_(device.account(kind)), source_(device, kind),
      central_(add_heap(reuse_rule::once_finished, nullptr).recall()) {}

shared_heap& heap_set::add_heap(reuse_rule rule, timeline* timeline) {
  recalled_.reserve(std::bit_ceil(members_.size() + 1)); // So that a recall cannot fail.
  auto& made =
      account_.heaps.emplace<shared_heap>(device_, kind_, rule, timeline, source_.layout());
  member& added = members_.emplace_back(member{&made});
  nofail([&] { by_heap_.emplace(&made, &added); });
  return made;
}

heap* heap_set::recall(shared_heap& shared) {
  if (member& own = member_of(shared); !std::exchange(own.recalled, true))
    recalled_.push_back(&own);
  return shared.recall();
}

std::optional<std::vector<heap*>>
heap_set::recall_if(const std::function<bool(const shared_heap&)>& wanted) {
  std::vector<heap*> heaps;
  for (const member& each : members_)
    if (wanted(*each.shared))
      heaps.push_back(recall(*each.shared));
  if (std::ranges::find(heaps, nullptr) != heaps.end())
    return std::nullopt;
  return heaps;
}

std::optional<std::vector<heap*>> heap_set::recall_all() {
  return recall_if([](const shared_heap&) { return true; });
}

std::optional<std::vector<heap*>> heap_set::recall_spare(const timeline* only) {
  auto heaps = recall_if([only](const shared_heap& shared) {
    return !shared.is_set_aside() && !shared.has_nothing_to_spare() &&
           (only == nullptr || shared.timeline == only);
  });
  if (heaps)
    for (const heap* each : *heaps)
      pay_owed_fence(*each);
  return heaps;
}

void heap_set::pay_owed_fence(const heap& recalled) noexcept {
  if (recalled.may_be_busy())
    recalled.owner()->timeline->stream->pay_owed_fence();
}

graph_pool_state* heap_set::open_graph_pool() {
  shared_heap* chosen = nullptr;
  for (const member& each : members_) {
    shared_heap* shared = each.shared;
    if (chosen != nullptr || shared->pool == nullptr || shared->is_set_aside())
      continue;
    heap* closed = recall(*shared);
    if (closed == nullptr)
      return nullptr;
    if (closed->used_blocks() == 0) {
      trim({closed}); // The new graphs may need far less, and would keep it all.
      chosen = shared;
    }
  }
  if (chosen == nullptr) {
    chosen = &add_heap(reuse_rule::once_finished, nullptr);
    chosen->pool = &device_.graph_pools.emplace();
    chosen->pool->whole.owner = chosen;
  }
  chosen->pool->whole.host_uses.clear();
  chosen->pool->whole.tenants.set(no_tenant);
  chosen->set_aside(true);
  member_of(*chosen).first_segment_bytes = 0;
  return chosen->pool;
}

bool heap_set::recall_and_watch(const std::function<void(timeline&, std::uint64_t)>& busy_until) {
  const auto heaps =
      recall_if([](const shared_heap& shared) { return !shared.has_nothing_to_spare(); });
  if (!heaps)
    return false;
  for (const heap* each : *heaps) {
    shared_heap& shared = *member_of(*each->owner()).shared;
    shared.watch_returns();
    const std::uint64_t finished =
        shared.timeline != nullptr ? shared.timeline->finished.value() : 0;
    pay_owed_fence(*each);
    if (each->may_be_busy())
      busy_until(*shared.timeline, finished + 1);
  }
  return true;
}

bool heap_set::saw_return() const noexcept {
  return !std::ranges::all_of(members_, &shared_heap::is_watched, &member::shared);
}

bool heap_set::is_empty() const noexcept {
  return source_.leaving_bytes() + account_.paged_bytes.get() == 0 &&
         std::ranges::none_of(members_, [](const member& each) {
           return each.shared->taken_bytes() != 0 || each.shared->is_set_aside();
         });
}

void heap_set::publish() noexcept {
  for (const member* each : recalled_)
    each->shared->publish_recalled();
}

void heap_set::lend(borrowers to) noexcept {
  if (std::exchange(lent_to_, to) != to)
    for (const member& each : members_)
      each.shared->lend(to);
  lend_since(0);
}

/// Lends the heaps that were recalled after the first so many, to whoever had them before.
void heap_set::lend_since(std::size_t recalls) noexcept {
  for (; recalled_.size() > recalls; recalled_.pop_back()) {
    recalled_.back()->recalled = false;
    recalled_.back()->shared->lend(lent_to_);
  }
}

std::size_t heap_set::trim(const std::vector<heap*>& heaps) {
  const std::size_t bytes = source_.give_back(evict(heaps, SIZE_MAX, {}));
  source_.unreserve_empty_ranges();
  peak_used_bytes_ = 0;
  last_replacement_ = {};
  return bytes;
}

std::optional<std::size_t> heap_set::shed(std::size_t bytes) {
  const auto excess = [&] {
    return std::max(account_.reserved_bytes() + bytes, account_.limit_bytes()) -
           account_.limit_bytes();
  };
  if (bytes == 0 || excess() == 0)
    return 0;
  const auto heaps = recall_spare();
  if (!heaps)
    return std::nullopt;
  source_.give_back(evict(*heaps, source_.shortfall(bytes), {}));
  return excess();
}

bool heap_set::is_any_busy() {
  const auto heaps = recall_spare();
  return account_.has_pending_blocks() || source_.leaving_bytes() != 0 || !heaps ||
         std::ranges::any_of(*heaps, [](const heap* each) { return each->busy_bytes() != 0; });
}

std::vector<snapshot::segment> heap_set::describe(const std::vector<heap*>& heaps) {
  std::vector<snapshot::segment> runs;
  for (const heap* each : heaps)
    each->describe(runs);
  std::ranges::sort(runs, {}, [](const auto& run) { return run.pieces.front().memory.begin; });

  std::vector<snapshot::segment> segments;
  for (snapshot::segment& run : runs) {
    if (const timeline* timeline = run.heap->timeline)
      for (snapshot::piece& each : run.pieces)
        each.native_stream = timeline->stream->facts.native;
    snapshot::segment* last = segments.empty() ? nullptr : &segments.back();
    if (last != nullptr && last->base == run.base && pool_of(*last) == pool_of(run) &&
        last->pieces.back().memory.end == run.pieces.front().memory.begin)
      last->pieces.insert(last->pieces.end(), run.pieces.begin(), run.pieces.end());
    else
      segments.push_back(std::move(run));
  }
  return segments;
}

std::size_t heap_set::close() {
  std::size_t buffers = 0;
  for (const member& each : members_) {
    const heap* recalled = each.shared->recall();
    assert(recalled != nullptr && recalled->is_consistent());
    buffers += each.shared->close();
    device_.loans.find_loans(*recalled);
  }
  source_.close();
  recalled_.clear();
  return buffers;
}

std::size_t heap_set::move_idle(heap& from, heap& to, const idle_search& search,
                                const heap::picker& pick) {
  std::size_t bytes = 0;
  if (&from != &to) {
    for (const idle_range& each : from.take_idle(search, pick)) {
      to.add(each);
      bytes += each.memory.size();
    }
  }
  return bytes;
}

/// Moves the idle memory that borders another heap's, since only that can merge into more.
std::size_t heap_set::gather_ends(const std::vector<heap*>& heaps, heap& to,
                                  const idle_search& search) {
  const address_space& space = source_.space();
  const auto if_on_border = [&](extent idle, std::size_t, const block& in) {
    const bool below = idle.begin == in.memory.begin && in.below == nullptr &&
                       space.is_inside(idle.begin, in.base);
    const bool above =
        idle.end == in.memory.end && in.above->is_edge() && space.is_inside(idle.end, in.base);
    return below || above ? idle : extent{};
  };
  std::size_t bytes = 0;
  for (heap* each : heaps)
    if (bytes < search.wanted_bytes)
      bytes += move_idle(*each, to, search, if_on_border);
  return bytes;
}

std::vector<extent> heap_set::evict(const std::vector<heap*>& heaps, std::size_t wanted_bytes,
                                    spared keep) noexcept {
  std::vector<extent> evicted;
  const auto evict_from = [&](heap& each) {
    if (wanted_bytes != 0)
      wanted_bytes -= std::min(wanted_bytes, source_.evict(each, wanted_bytes, keep, evicted));
  };
  for (heap* each : heaps)
    evict_from(*each);
  if (wanted_bytes != 0) // Some mappings may be shared out among several.
    nofail([&] { gather_ends(heaps, *central_, {.spared = keep.pages}); });
  evict_from(*central_);
  return evicted;
}

} // namespace troupe::detail
