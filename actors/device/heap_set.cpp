#include "actors/device/heap_set.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cassert>
#include <limits>

namespace troupe::detail {
namespace {

constexpr std::size_t everything = std::numeric_limits<std::size_t>::max();

block* borrow_idle(shared_heap& asker, const std::vector<heap*>& lenders, std::size_t bytes) {
  for (heap* lender : lenders) {
    if (block* idle = lender->allocate_idle(bytes)) {
      idle->requested_from = &asker;
      asker.borrowed_bytes.add(static_cast<std::ptrdiff_t>(bytes));
      shared_heap::of(*idle).borrowed_bytes.subtract(static_cast<std::ptrdiff_t>(bytes));
      return idle;
    }
  }
  return nullptr;
}

/// Whether a call that waits for the device might wait for queued work, the host's too.
bool may_be_busy(const device_state& device) noexcept {
  bool busy = false;
  device.streams.for_each([&](const stream_state& stream) {
    busy = busy || !stream.timeline.finished.reached(stream.timeline.submitted()) ||
           (stream.has_host_launches() && stream.handle_count() != 0);
  });
  return busy;
}

} // namespace

heap_set::heap_set(device_state& device, memory_kind kind)
    : device_(device), kind_(kind), account_(device.account(kind)), source_(device, kind) {
  // The host's segments come from `malloc`, which may have had anyone's data.
  if (device.where.on_host() && !source_.layout().paged)
    with_driver_ = several_tenants;
}

shared_heap& heap_set::add_heap(reuse_rule rule, timeline* timeline) {
  return *heaps_.emplace_back(&account_.heaps.emplace<shared_heap>(
      device_, kind_, rule, timeline, source_.layout(), &with_driver_));
}

heap_set::attempt heap_set::allocate(shared_heap& shared, std::size_t bytes, bool from_task) {
  assert(bytes <= max_limit);
  heap* own = recall(shared);
  if (own == nullptr)
    return delay::borrower;
  if (block* cached = own->allocate_any_fit(round_up(bytes, granule)))
    return cached;

  const status grown = source_.grow(*own, round_up(bytes, granule));
  if (grown.code == status::out_of_memory)
    return allocate_under_pressure(shared, bytes, from_task, grown);
  return take_growth(*own, bytes, grown);
}

heap_set::attempt heap_set::allocate_under_pressure(shared_heap& shared, std::size_t bytes,
                                                    bool from_task, status grown) {
  const auto heaps = recall_spare();
  if (!heaps)
    return delay::borrower;
  heap& own = *recall(shared);

  // A graph's block must never go back to a heap that would give it to others.
  const std::vector<heap*> lenders = shared.is_set_aside() ? std::vector<heap*>{} : *heaps;

  // Recalling may have brought blocks back to this heap too.
  const std::size_t size = round_up(bytes, granule);
  if (block* cached = own.allocate_any_fit(size))
    return cached;

  // A request that no eviction could serve leaves the caches as they are. A task's own temporaries
  // will not come back in time to help it.
  std::size_t work_bytes = 0;
  for (const shared_heap* each : heaps_)
    work_bytes += from_task || each->is_set_aside() ? 0 : each->work_bytes();
  const memory_stats held = account_.snapshot();
  if (held.live_bytes + size > account_.limit_bytes() + work_bytes)
    return shortage{errc::out_of_memory, "it does not fit beside the live buffers"};
  if (!shared.is_set_aside() &&
      held.live_bytes + held.graph_bytes + size > account_.limit_bytes() + work_bytes)
    return shortage{errc::out_of_memory,
                    format_bytes(held.graph_bytes) + " are set aside in graph pools"};

  // Judged before the attempts below, since work that finishes during them would be missed by both.
  const bool work_holds_memory =
      work_bytes != 0 ||
      std::ranges::any_of(heaps_,
                          [](const shared_heap* each) {
                            return !each->is_set_aside() && each->dropped_bytes() != 0;
                          }) ||
      std::ranges::any_of(*heaps, [](const heap* each) { return each->busy_bytes() != 0; });

  // A segment that the reaper cannot free yet would serve nobody, so here borrowing comes first.
  const bool reaper_would_wait = source_.frees_by_reaper() && may_be_busy(device_);
  if (block* idle = reaper_would_wait ? borrow_idle(shared, lenders, size) : nullptr)
    return idle;

  // One that has become idle since then must stay, to be borrowed below.
  const spared keep{.segments_from = reaper_would_wait && !lenders.empty() ? size : everything};
  grown = grow_in_place_of_idle_memory(own, size, *heaps, keep, grown.native_code != 0);
  if (grown.code != status::out_of_memory)
    return take_growth(own, bytes, grown);
  if (source_.leaving_bytes() != 0 && (from_task || !reaper_would_wait))
    return delay::reaper;
  if (block* idle = borrow_idle(shared, lenders, size))
    return idle;

  if (source_.leaving_bytes() != 0)
    return shortage{errc::would_block, "cached segments must be freed first, which waits for all "
                                       "queued work and for any capture to end"};
  if (work_holds_memory)
    return shortage{errc::would_block, "queued work still holds memory that may serve it"};
  if (grown.native_code != 0)
    return shortage{errc::out_of_memory, "the driver has no more [" + grown.text() + "]"};
  return fragmentation(source_.layout());
}

status heap_set::grow_in_place_of_idle_memory(heap& own, std::size_t size,
                                              const std::vector<heap*>& heaps, spared keep,
                                              bool driver_refused) {
  // First just enough, sparing the pages that the block would lie on. Then all, which can also
  // open up a tighter place.
  const auto plan = own.plan_growth(size);
  const std::size_t missing =
      plan ? plan->missing_bytes : round_up(size, source_.layout().unit_bytes);
  evict(heaps, driver_refused ? missing : source_.shortfall(missing),
        {plan ? plan->place : extent{}, keep.segments_from});
  if (driver_refused && source_.leaving_bytes() != 0)
    return {status::out_of_memory}; // It has no more until the reaper has been.
  const status grown = source_.grow(own, size);
  if (grown.code == status::out_of_memory && source_.leaving_bytes() == 0 &&
      evict(heaps, everything, keep))
    return source_.grow(own, size);
  return grown;
}

heap* heap_set::recall(shared_heap& shared) {
  recalled_.push_back(&shared);
  return shared.recall();
}

template <class Predicate>
std::optional<std::vector<heap*>> heap_set::recall_if(Predicate wanted) {
  std::vector<heap*> heaps;
  for (shared_heap* shared : heaps_)
    if (wanted(*shared))
      heaps.push_back(recall(*shared));
  if (std::ranges::find(heaps, nullptr) != heaps.end())
    return std::nullopt;
  return heaps;
}

std::optional<std::vector<heap*>> heap_set::recall_all() {
  return recall_if([](const shared_heap&) { return true; });
}

std::optional<std::vector<heap*>> heap_set::recall_spare(const timeline* only) {
  return recall_if([only](const shared_heap& shared) {
    return !shared.is_set_aside() && (only == nullptr || shared.timeline == only);
  });
}

graph_pool_state* heap_set::open_graph_pool() {
  shared_heap* chosen = nullptr;
  for (shared_heap* shared : heaps_) {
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
  return chosen->pool;
}

bool heap_set::recall_and_watch(const std::function<void(timeline&, std::uint64_t)>& busy_until) {
  const auto heaps = recall_all();
  if (!heaps)
    return false;
  for (std::size_t index = 0; index < heaps_.size(); ++index) {
    shared_heap& shared = *heaps_[index];
    shared.watch_returns();
    const std::uint64_t finished =
        shared.timeline != nullptr ? shared.timeline->finished.value() : 0;
    if ((*heaps)[index]->may_be_busy())
      busy_until(*shared.timeline, finished + 1);
  }
  return true;
}

bool heap_set::is_empty() const noexcept {
  return source_.leaving_bytes() == 0 &&
         std::ranges::none_of(heaps_, [](const shared_heap* shared) {
           return shared->used_bytes() != 0 || shared->is_set_aside();
         });
}

void heap_set::publish() noexcept {
  for (shared_heap* shared : recalled_)
    shared->publish_recalled();
}

void heap_set::lend(bool keep) noexcept {
  publish();
  if (!keep)
    for (shared_heap* shared : keeping_all_ ? heaps_ : recalled_)
      shared->lend();
  keeping_all_ = keep;
  recalled_.clear();
}

std::size_t heap_set::trim(const std::vector<heap*>& heaps) {
  std::size_t bytes = 0;
  for (heap* each : heaps) {
    bytes += source_.give_back(*each, each->evict(everything));
    source_.unreserve(each->take_empty_ranges());
  }
  return bytes;
}

std::size_t heap_set::close() {
  std::size_t buffers = 0;
  for (shared_heap* shared : heaps_) {
    heap* recalled = shared->recall();
    assert(recalled != nullptr);
    heap& doomed = *recalled;
    buffers += shared->close();
    if (!device_.loans.take_over(doomed, source_.layout()))
      source_.close(doomed);
  }
  recalled_.clear();
  keeping_all_ = false;
  return buffers;
}

/// Returns whether there was anything to give back.
bool heap_set::evict(const std::vector<heap*>& heaps, std::size_t wanted_bytes, spared keep) {
  std::size_t evicted = 0;
  for (heap* each : heaps)
    if (evicted < wanted_bytes)
      evicted += source_.give_back(*each, each->evict(wanted_bytes - evicted, keep));
  return evicted != 0;
}

heap_set::attempt heap_set::take_growth(heap& own, std::size_t bytes, const status& grown) {
  if (!grown)
    return device_.fail(grown, "allocating " + format_bytes(bytes));
  return own.allocate_any_fit(round_up(bytes, granule));
}

} // namespace troupe::detail
