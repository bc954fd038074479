#include "actors/device/wait_queue.hpp"

namespace troupe::detail {

void wait_queue::add(std::unique_ptr<waiter> newcomer) {
  const rank own{*newcomer};
  const waiter& added = *newcomer;
  nofail([&] { by_number_[own.number] = std::move(newcomer); });
  nofail([&] {
    std::set<rank>& queue = queues_[added.budget.get()];
    if (queue.empty() || own < *queue.begin()) {
      if (!queue.empty())
        heads_.erase(*queue.begin());
      heads_.insert(own);
    }
    queue.insert(own);
    deadlines_.emplace(added.deadline, own.number);
  });
}

std::unique_ptr<waiter> wait_queue::remove(std::uint64_t number) {
  auto entry = by_number_.extract(number);
  if (!entry)
    return nullptr;
  const waiter& leaver = *entry.mapped();
  const rank own{leaver};
  std::set<rank>& queue = queues_.at(leaver.budget.get());
  const bool was_head = number == queue.begin()->number;
  queue.erase(own);
  heads_.erase(own);
  deadlines_.erase({leaver.deadline, number});
  if (queue.empty())
    queues_.erase(leaver.budget.get());
  else if (was_head)
    nofail([&] { heads_.insert(*queue.begin()); });
  return std::move(entry.mapped());
}

waiter* wait_queue::next() const noexcept {
  return heads_.empty() ? nullptr : by_number_.at(heads_.begin()->number).get();
}

const waiter* wait_queue::first_of(const budget_state* budget) const noexcept {
  const auto queue = queues_.find(budget);
  return queue == queues_.end() ? nullptr : by_number_.at(queue->second.begin()->number).get();
}

void wait_queue::step_aside(const budget_state* budget) {
  if (const waiter* head = first_of(budget))
    heads_.erase(rank{*head});
}

void wait_queue::resume(const budget_state* budget) {
  if (const waiter* head = first_of(budget))
    heads_.emplace(*head);
}

const waiter* wait_queue::most_impatient() const noexcept {
  return deadlines_.empty() ? nullptr : by_number_.at(deadlines_.begin()->second).get();
}

std::vector<std::uint64_t> wait_queue::larger_than(std::size_t bytes) const {
  std::vector<std::uint64_t> found;
  for (const auto& [number, each] : by_number_)
    if (each->total_bytes > bytes)
      found.push_back(number);
  return found;
}

} // namespace troupe::detail
