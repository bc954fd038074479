#pragma once

#include "actors/device/hold_back.hpp"
#include "actors/device/shortage.hpp"
#include "actors/device/summary_tree.hpp"
#include "actors/protocol/waiter.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace troupe::detail {

/// A waiter, with what the device actor has found out about it.
struct queued {
  /// Whether the requests that were on their way when its memory came free have been taken in.
  enum catch_up_type : std::uint8_t { unasked, asked, caught_up };

  std::unique_ptr<waiter> request;
  hold_back hold;
  std::uint64_t tried_at =
      0;               ///< The count of changes to memory when the device last had too little.
  shortage obstacle{}; ///< What was in its way then.
  bool needed_whole_range = false; ///< Then, as the growth of a reservation with nothing in use.
  catch_up_type catch_up = unasked;
  bool stops_device = false;      ///< Whether other budgets must wait for that too.
  std::size_t reported_bytes = 0; ///< What `device::pressure` last said that it is short by.
  std::size_t held_when_reported = 0;
  bool warned_of = false;
  /// The commands with pages that were queued when it first had to leave them room.
  std::optional<std::vector<command_id>> commands_before{};
  instant evicts_from = instant::max(); ///< Even if queued work is about to make room.
};

/// What a budget, which may be null, has left of its guaranteed share.
std::size_t unspent_share_of(const budget_state* budget) noexcept;

/// Says whose turn it is: by priority, then a reservation's growth before a new request, and then
/// in order. Each budget has a queue, as do the requests with none. A queue whose head is entitled
/// to its budget's carve-out comes before all that.
///
/// Only a smaller request can pass one that does not fit, so a queue is kept by size as well as by
/// turn, and however many wait, a step takes logarithmic time. A waiter is in all the indexes or in
/// none, so that a failure elsewhere leaves each one to be found and answered. Single-threaded.
class wait_queue {
public:
  struct turn {
    queued* next = nullptr;
    bool entitled = false;
  };

  // Adding or removing a waiter resumes its queue.

  void add(queued newcomer) noexcept;

  /// Null if it is not in the queue.
  std::unique_ptr<waiter> remove(std::uint64_t number) noexcept;

  [[nodiscard]] queued* find(std::uint64_t number) noexcept;
  [[nodiscard]] bool empty() const noexcept { return by_number_.empty(); }
  [[nodiscard]] bool has(const budget_state* budget) const noexcept {
    return queues_.contains(budget);
  }

  // A walk offers the device's free memory to one waiter after another.

  void begin_walk() noexcept;

  /// The first that is entitled, or else the first that the walk has not ruled out. That looks into
  /// each queue whose head is earlier and ruled out.
  [[nodiscard]] turn next_turn() const noexcept;

  /// Rules out that waiter's queue from so many bytes up. In another queue a request may be larger
  /// by what its budget has left of a guaranteed share.
  void rule_out(const waiter& stuck, std::size_t from_bytes) noexcept;

  /// Rules out that waiter alone.
  void skip(const waiter& stuck) noexcept;

  // Each of these changes a waiter's queue until it is resumed.

  /// Only smaller requests of that queue have a turn, and only those of up to `most_bytes`.
  void pass_over(const waiter& stuck, std::size_t most_bytes = max_limit) noexcept;

  /// None has. It is resumed at that time at the latest.
  void hold_behind(const waiter& stuck, instant until) noexcept;

  /// Its carve-out cannot serve it. A guaranteed share's queue then waits as any other does.
  void demote(const waiter& stuck) noexcept;

  [[nodiscard]] bool is_passing_over(const budget_state* budget) const noexcept;
  [[nodiscard]] const waiter* holder_of(const budget_state* budget) const noexcept;
  [[nodiscard]] bool has_demoted() const noexcept { return !demoted_.empty(); }

  void resume(const budget_state* budget) noexcept;
  void resume_demoted() noexcept;
  void resume_due(instant now) noexcept;
  void resume_all() noexcept;

  /// The one that times out first, or null if the queue is empty.
  [[nodiscard]] queued* most_impatient() noexcept;

  /// The first time at which a waiter times out or a queue is due to be resumed.
  [[nodiscard]] instant next_due() const noexcept;

  /// The numbers of those that `wanted` accepts. It looks at every request.
  template <class Fn>
  [[nodiscard]] std::vector<std::uint64_t> select(Fn wanted) const {
    std::vector<std::uint64_t> found;
    for (const auto& [number, each] : by_number_)
      if (wanted(*each.request))
        found.push_back(number);
    return found;
  }

private:
  /// The least is served first.
  using rank = std::tuple<std::int64_t, bool, std::uint64_t>;
  static rank rank_of(const waiter& request) noexcept {
    return {-std::int64_t{request.priority}, !request.is_growth(), request.number};
  }

  struct ranked {
    rank order{};
    queued* entry = nullptr;
  };

  struct earlier {
    ranked operator()(const ranked& one, const ranked& other) const noexcept {
      return one.entry == nullptr || (other.entry != nullptr && other.order < one.order) ? other
                                                                                         : one;
    }
  };

  struct budget_queue {
    [[nodiscard]] ranked first_below(std::size_t bytes) const noexcept {
      return by_size.combine_below({std::min(bytes, below_bytes), 0});
    }

    budget_state* budget = nullptr;
    summary_tree<std::pair<std::size_t, std::uint64_t>, ranked, earlier> by_size;
    std::size_t below_bytes = SIZE_MAX;
    std::uint64_t walk = 0; ///< The last that ruled out its own requests, from `walk_bytes` up.
    std::size_t walk_bytes = 0;
    const waiter* holder = nullptr;
    instant held_until;
    std::optional<std::pair<bool, rank>> head; ///< Its key in `heads_`.
  };

  void choose_head(budget_queue& queue) noexcept;
  void set_rank(const waiter& request, ranked value) noexcept;
  [[nodiscard]] std::size_t ruled_out_from(const budget_queue& queue) const noexcept;

  std::unordered_map<std::uint64_t, queued> by_number_;
  std::unordered_map<const budget_state*, budget_queue> queues_; // None is empty.
  std::map<std::pair<bool, rank>, const budget_queue*> heads_;   // The entitled first.
  std::set<std::pair<instant, std::uint64_t>> deadlines_;
  std::set<std::pair<instant, const budget_state*>> held_;
  std::unordered_set<const budget_state*> demoted_;

  std::uint64_t walk_ = 1;
  std::size_t walk_bytes_ = SIZE_MAX;
  std::vector<std::uint64_t> skipped_;
};

} // namespace troupe::detail
