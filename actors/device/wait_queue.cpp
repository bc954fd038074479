#include "actors/device/wait_queue.hpp"

#include <cassert>

namespace troupe::detail {

std::size_t unspent_share_of(const budget_state* budget) noexcept {
  const std::size_t share = budget != nullptr ? budget->guaranteed_bytes.get() : 0;
  return share != 0 ? share - std::min(share, budget->used_bytes()) : 0;
}

void wait_queue::add(queued newcomer) noexcept {
  const waiter& added = *newcomer.request;
  queued& entry = nofail([&]() -> queued& {
    return by_number_.try_emplace(added.number, queued{nullptr, newcomer.hold}).first->second;
  });
  entry = std::move(newcomer);
  budget_queue& queue = nofail([&]() -> budget_queue& { return queues_[added.budget.get()]; });
  queue.budget = added.budget.get();
  nofail([&] {
    queue.by_size.insert({added.total_bytes, added.number}, {rank_of(added), &entry});
  });
  nofail([&] { deadlines_.emplace(added.deadline, added.number); });
  resume(queue.budget);
}

std::unique_ptr<waiter> wait_queue::remove(std::uint64_t number) noexcept {
  auto entry = by_number_.extract(number);
  if (!entry)
    return nullptr;
  std::unique_ptr<waiter> leaver = std::move(entry.mapped().request);
  const auto queue = queues_.find(leaver->budget.get());
  queue->second.by_size.erase({leaver->total_bytes, number});
  deadlines_.erase({leaver->deadline, number});
  resume(queue->first);
  if (queue->second.by_size.empty())
    queues_.erase(queue);
  return leaver;
}

queued* wait_queue::find(std::uint64_t number) noexcept {
  const auto found = by_number_.find(number);
  return found != by_number_.end() ? &found->second : nullptr;
}

void wait_queue::begin_walk() noexcept {
  ++walk_;
  walk_bytes_ = SIZE_MAX;
  for (const std::uint64_t number : skipped_) {
    if (queued* entry = find(number)) {
      set_rank(*entry->request, {rank_of(*entry->request), entry});
      resume(entry->request->budget.get()); // One that is behind it may have held the queue.
    }
  }
  skipped_.clear();
}

wait_queue::turn wait_queue::next_turn() const noexcept {
  ranked best;
  for (const auto& [head, queue] : heads_) {
    if (!head.first)
      return {queue->first_below(SIZE_MAX).entry, true};
    if (best.entry != nullptr && best.order < head.second)
      break;
    best = earlier{}(best, queue->first_below(ruled_out_from(*queue)));
  }
  return {best.entry, false};
}

void wait_queue::rule_out(const waiter& stuck, std::size_t from_bytes) noexcept {
  budget_queue& queue = queues_.at(stuck.budget.get());
  queue.walk = walk_;
  queue.walk_bytes = from_bytes;
  walk_bytes_ = std::min(walk_bytes_, from_bytes);
}

void wait_queue::skip(const waiter& stuck) noexcept {
  nofail([&] { skipped_.push_back(stuck.number); });
  set_rank(stuck, {});
}

std::size_t wait_queue::ruled_out_from(const budget_queue& queue) const noexcept {
  const std::size_t own = queue.walk == walk_ ? queue.walk_bytes : SIZE_MAX;
  const std::size_t share = unspent_share_of(queue.budget);
  if (share == 0 || walk_bytes_ == SIZE_MAX)
    return std::min(own, walk_bytes_);
  return std::min(own, share + std::max<std::size_t>(walk_bytes_, 1));
}

void wait_queue::set_rank(const waiter& request, ranked value) noexcept {
  budget_queue& queue = queues_.at(request.budget.get());
  queue.by_size.erase({request.total_bytes, request.number});
  nofail([&] { queue.by_size.insert({request.total_bytes, request.number}, value); });
  choose_head(queue);
}

void wait_queue::pass_over(const waiter& stuck, std::size_t most_bytes) noexcept {
  budget_queue& queue = queues_.at(stuck.budget.get());
  queue.below_bytes = std::min(stuck.total_bytes, most_bytes + 1);
  choose_head(queue);
}

void wait_queue::hold_behind(const waiter& stuck, instant until) noexcept {
  budget_queue& queue = queues_.at(stuck.budget.get());
  assert(queue.holder == nullptr);
  queue.below_bytes = 0;
  queue.holder = &stuck;
  queue.held_until = until;
  nofail([&] { held_.emplace(until, queue.budget); });
  choose_head(queue);
}

void wait_queue::demote(const waiter& stuck) noexcept {
  nofail([&] { demoted_.insert(stuck.budget.get()); });
  if (stuck.budget->is_reservation())
    pass_over(stuck);
  else
    choose_head(queues_.at(stuck.budget.get()));
}

bool wait_queue::is_passing_over(const budget_state* budget) const noexcept {
  const auto queue = queues_.find(budget);
  return queue != queues_.end() && queue->second.below_bytes != SIZE_MAX;
}

const waiter* wait_queue::holder_of(const budget_state* budget) const noexcept {
  const auto queue = queues_.find(budget);
  return queue != queues_.end() ? queue->second.holder : nullptr;
}

void wait_queue::resume(const budget_state* budget) noexcept {
  const auto found = queues_.find(budget);
  if (found == queues_.end())
    return;
  budget_queue& queue = found->second;
  if (std::exchange(queue.holder, nullptr) != nullptr)
    held_.erase({queue.held_until, budget});
  queue.below_bytes = SIZE_MAX;
  demoted_.erase(budget);
  choose_head(queue);
}

void wait_queue::resume_demoted() noexcept {
  while (!demoted_.empty())
    resume(*demoted_.begin());
}

void wait_queue::resume_due(instant now) noexcept {
  while (!held_.empty() && held_.begin()->first <= now)
    resume(held_.begin()->second);
}

void wait_queue::resume_all() noexcept {
  for (const auto& each : queues_)
    resume(each.first);
}

queued* wait_queue::most_impatient() noexcept {
  return deadlines_.empty() ? nullptr : find(deadlines_.begin()->second);
}

instant wait_queue::next_due() const noexcept {
  return std::min(deadlines_.empty() ? instant::max() : deadlines_.begin()->first,
                  held_.empty() ? instant::max() : held_.begin()->first);
}

void wait_queue::choose_head(budget_queue& queue) noexcept {
  const ranked first = queue.first_below(SIZE_MAX);
  std::optional<std::pair<bool, rank>> head;
  if (budget_state* budget = queue.budget; first.entry != nullptr) {
    // A refund may bring the head within its guaranteed share.
    if (budget != nullptr && budget->guaranteed_bytes.get() != 0)
      budget->notify_of_refund();
    const bool entitled = budget != nullptr &&
                          budget->is_entitled_to(first.entry->request->total_bytes) &&
                          (budget->is_reservation() || !demoted_.contains(budget));
    head.emplace(!entitled, first.order);
  }
  if (head == queue.head)
    return;
  if (queue.head)
    heads_.erase(*queue.head);
  if ((queue.head = head))
    nofail([&] { heads_.emplace(*head, &queue); });
}

} // namespace troupe::detail
