#include "actors/device/holder_table.hpp"

#include <algorithm>
#include <cassert>
#include <tuple>

namespace troupe::detail {
namespace {

bool is_charged(const budget_state& ended) noexcept {
  return ended.used_bytes() != 0 || ended.returning_bytes.get() != 0;
}

/// A block is refunded before it is back in its heap.
bool has_memory_out(const budget_state& ended) noexcept {
  return is_charged(ended) || ended.carve_out->excess_bytes() > 0;
}

} // namespace

template <class Fn>
void holder_table::change(holder& own, Fn edit) noexcept {
  const budget_state* budget = own.reservation->parent.get();
  tenant& counts = nofail([&]() -> tenant& { return tenants_[budget]; });
  const std::size_t old_bytes = own.bytes;
  nofail(edit);
  bytes_ += own.bytes - old_bytes;
  counts.bytes += own.bytes - old_bytes;
  counts.holders += std::size_t{own.bytes != 0} - std::size_t{old_bytes != 0};
  if (own.bytes != 0 && !own.growths.empty())
    nofail([&] { counts.waiting.insert(&own); });
  else
    counts.waiting.erase(&own);

  if (counts.holders != 0 && counts.waiting.size() == counts.holders)
    nofail([&] { stuck_.insert(budget); });
  else
    stuck_.erase(budget);
  if (counts.holders == 0)
    tenants_.erase(budget);
}

holder& holder_table::add(const std::shared_ptr<budget_state>& reservation,
                          std::uint64_t number) noexcept {
  return nofail([&]() -> holder& {
    return holders_.emplace(reservation.get(), holder{reservation, number}).first->second;
  });
}

holder* holder_table::find(const budget_state* reservation) noexcept {
  const auto found = holders_.find(reservation);
  return found != holders_.end() ? &found->second : nullptr;
}

void holder_table::set_bytes(holder& own, std::size_t bytes) noexcept {
  own.preempted = own.preempted && bytes == own.bytes;
  change(own, [&] { own.bytes = bytes; });
}

void holder_table::remove(holder& own, instant grace_ends) noexcept {
  assert(own.bytes == 0 && own.growths.empty());
  if (ending_.size() == ending_.capacity()) {
    forget_ended();
    nofail([this] { ending_.reserve(2 * ending_.size() + 1); });
  }
  ending_.push_back({std::move(own.reservation), grace_ends});
  holders_.erase(ending_.back().reservation.get());
}

void holder_table::add_growth(const waiter& request) noexcept {
  holder* own = request.is_growth() ? find(request.reservation.get()) : nullptr;
  if (own == nullptr)
    return;
  own->priority = request.priority;
  own->waiting_since = instant::clock::now();
  change(*own, [&] { own->growths.insert(request.number); });
}

void holder_table::remove_growth(const waiter& request) noexcept {
  if (holder* own = request.is_growth() ? find(request.reservation.get()) : nullptr)
    change(*own, [&] { own->growths.erase(request.number); });
}

std::size_t holder_table::bytes_in(const budget_state* scope) const noexcept {
  if (scope == nullptr)
    return bytes_;
  const auto found = tenants_.find(scope);
  return found != tenants_.end() ? found->second.bytes : 0;
}

bool holder_table::all_wait_in(const budget_state* scope) const noexcept {
  if (scope != nullptr)
    return stuck_.contains(scope);
  return !stuck_.empty() && std::ranges::all_of(tenants_, [this](const auto& each) {
    return stuck_.contains(each.first) || each.first->is_within_share(0);
  });
}

// One that has been told already is told again, so that no second one is.
std::pair<holder*, std::size_t> holder_table::choose_victim(const budget_state* scope) const {
  assert(all_wait_in(scope));
  std::tuple<bool, bool, int, std::uint64_t> least;
  holder* victim = nullptr;
  std::size_t count = 0;
  for (const budget_state* budget : stuck_) {
    if (scope != nullptr && budget != scope)
      continue;
    const bool spared = budget->is_within_share(0);
    for (holder* each : waiting_in(budget)) {
      const std::tuple rank{!each->preempted, spared, each->priority, ~each->number};
      if (count++ == 0 || rank < least)
        std::tie(least, victim) = std::pair{rank, each};
    }
  }
  return {victim, count};
}

// Past its grace, one counts only while queued work holds some of its memory.
instant holder_table::ending_until(const budget_state* scope, instant now) noexcept {
  for (const ending& each : ending_)
    each.reservation->notify_of_refund();
  forget_ended();
  instant last = instant::min();
  for (const ending& each : ending_) {
    const budget_state& ended = *each.reservation;
    if (scope != nullptr && (ended.parent.get() != scope || !is_charged(ended)))
      continue;
    if (each.grace_ends > now)
      last = std::max(last, each.grace_ends);
    else if (ended.returning_bytes.get() != 0)
      last = instant::max();
  }
  return last;
}

void holder_table::forget_ended() noexcept {
  std::erase_if(ending_, [](const ending& each) { return !has_memory_out(*each.reservation); });
}

} // namespace troupe::detail
