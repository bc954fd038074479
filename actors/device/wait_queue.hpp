#pragma once

#include "actors/protocol/waiter.hpp"

#include <cstdint>
#include <memory>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace troupe::detail {

/// Says whose turn it is. Each budget has a queue, as do the requests with none, and the best of
/// the queues' heads is next. A queue whose budget is full steps aside. Single-threaded, and every
/// step takes logarithmic time. A waiter is in all of its indexes or in none, so that a failure
/// elsewhere leaves each one to be found and answered.
class wait_queue {
public:
  void add(std::unique_ptr<waiter> newcomer);

  /// Null if it is not in the queue.
  std::unique_ptr<waiter> remove(std::uint64_t number);

  /// The next to be served, or null if every queue has stepped aside.
  [[nodiscard]] waiter* next() const noexcept;

  /// The head of a budget's queue, or null.
  [[nodiscard]] const waiter* first_of(const budget_state* budget) const noexcept;

  /// Leaves a budget's queue out until `resume`, or until another request heads it.
  void step_aside(const budget_state* budget);
  void resume(const budget_state* budget);

  /// The one that times out first, or null if the queue is empty.
  [[nodiscard]] const waiter* most_impatient() const noexcept;

  /// The numbers of those that ask for more than `bytes`. It looks at every request.
  [[nodiscard]] std::vector<std::uint64_t> larger_than(std::size_t bytes) const;

private:
  /// The least is served first.
  struct rank {
    explicit rank(const waiter& of) noexcept
        : unadmitted(!of.admitted), patience(-std::int64_t{of.priority}), number(of.number) {}

    friend bool operator<(const rank& left, const rank& right) noexcept {
      return std::tie(left.unadmitted, left.patience, left.number) <
             std::tie(right.unadmitted, right.patience, right.number);
    }

    bool unadmitted;
    std::int64_t patience;
    std::uint64_t number;
  };

  std::unordered_map<std::uint64_t, std::unique_ptr<waiter>> by_number_;
  std::unordered_map<const budget_state*, std::set<rank>> queues_; // None is empty.
  std::set<rank> heads_;
  std::set<std::pair<instant, std::uint64_t>> deadlines_;
};

} // namespace troupe::detail
