#pragma once

#include "actors/device/carve_outs.hpp"
#include "actors/device/grant_log.hpp"
#include "actors/device/heap_set.hpp"
#include "actors/device/holder_table.hpp"
#include "actors/device/shortage.hpp"
#include "actors/device/wait_queue.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <variant>
#include <vector>

namespace troupe::detail {

class pager;
struct room_wanted;
struct sparse_block;

/// Decides who gets a heap set's memory, and when. The device actor's.
///
/// The heap set is under pressure while a request waits for it, or while a carve-out is short.
/// Callers may then help themselves only to their carve-outs, and each other block that comes back
/// is announced.
class admission {
public:
  /// `pages` is null for pinned memory.
  admission(device_state& device, heap_set& memory, pager* pages = nullptr);

  /// Answers a request that does not wait in the queue, unless it must be tried again.
  std::optional<heap_set::delay> serve(allocate_block& wanted);

  // Each of these may give `serve_waiters` something to do.

  std::optional<heap_set::delay> serve(change_limit& wanted);
  std::optional<heap_set::delay> serve(change_budget& wanted);
  void add(std::unique_ptr<waiter> newcomer);
  void add(watch_pressure wanted);
  void withdraw(std::uint64_t number) noexcept;
  void caught_up(std::uint64_t number) noexcept;
  void next_turn() noexcept;
  void memory_changed() noexcept;
  void segments_were_freed() noexcept;
  void refunded(const budget_state* budget) noexcept;
  void grant_dropped(std::uint64_t number) noexcept {
    queue_.resume(grants_.remove(number).budget);
  }
  void budget_changed(budget_state& changed);
  void alarm_rang(instant set_for) noexcept { alarms_.erase(set_for); }

  /// Serves those whose turn it is, times out those whose time is up, and ends deadlocks. Returns
  /// false if it must be called again after the next message.
  bool serve_waiters();

  /// Fails the waiters, and all who come later.
  void close(const error& why);

  /// With caching off, gives back what is idle, and arranges to hear when more is.
  void give_back_unless_caching();

  /// Lends the recalled heaps, to carve-outs alone if the heap set is under pressure.
  void lend() noexcept;

  shortage_report& errors() noexcept { return errors_; }
  static std::string title_of(const budget_state& budget);

  // For the pager, whose pages count towards the same limit and the same budgets.

  using page_charges = std::span<const std::pair<budget_state*, std::size_t>>;

  /// Has every waiter tried again.
  void paging_changed() noexcept;

  /// @pre The budget, which may be null, has been charged.
  void pages_charged(budget_state* budget, std::size_t bytes) noexcept;
  void pages_refunded(budget_state* budget, std::size_t bytes,
                      bool were_returning = false) noexcept;
  void shrink_grant(std::uint64_t number, std::size_t bytes) noexcept;
  void refuse_commits_of(const sparse_block& dropped);

  /// As `heap_set::shed`, for pages that will be charged so.
  std::optional<std::size_t> shed_for_pages(page_charges charges, std::size_t bytes);

  /// False while a heap is borrowed, here and below.
  bool shed_all();
  bool repack_shares() { return carve_outs_.repack_shares(); }

  /// Arranges for a `memory_freed` when a block comes back, or when a command finishes that may be
  /// using free memory. What happened before, the next attempt sees.
  bool watch_memory(bool afresh = false);
  [[nodiscard]] bool is_watching() const noexcept { return watching_; }

  /// That keeps the heap set under pressure. @pre If they are, it is watching.
  void note_pages_short(bool are_short) noexcept { pages_are_short_ = are_short; }

  /// Whether the end of queued work would make up a shortage of so many bytes, with all that can
  /// be evicted.
  [[nodiscard]] bool is_held_by_queued_work(const budget_state* scope, std::size_t bytes);

  [[nodiscard]] bool is_settled() const noexcept { return carve_outs_.is_settled(); }
  [[nodiscard]] bool has_plenty(std::size_t bytes) const noexcept;
  [[nodiscard]] bool has_pressure_watchers() const noexcept { return !pressure_watchers_.empty(); }
  void report_pressure(std::size_t bytes_short, const budget_state* budget, bool over_budget);

private:
  using blocks = std::vector<block*>;

  /// Its memory is there, but a request that is still on its way may have the better claim.
  struct overtaken {
    bool on_device; ///< Or else only to the room in its budget.
  };

  using attempt = std::variant<blocks, shortage, error, heap_set::delay, overtaken>;

  struct demand {
    shared_heap* heap; ///< Null for a reservation or a commit.
    std::span<const std::size_t> sizes;
    std::size_t total_bytes;
    charge_target charged;
    thread_id asker = 0;
    bool from_task = false;
    bool admitted = false;             ///< It is not the waiters' memory that it asks for.
    const queued* waiting = nullptr;   ///< If it is in the queue.
    const room_wanted* room = nullptr; ///< If not, how it may wait for an eviction.
    bool keeps_segments = false;
  };

  /// What the last walk through the queue found of the device's memory.
  struct findings {
    bool is_short = false;
    bool queued_work_helps = false;
    std::uint64_t holder = 0; ///< The waiter that holds the rest back, if any.
    instant held_until = instant::max();
  };

  /// A request and a waiter can each free the segments that the other has just taken, without end.
  static constexpr unsigned most_reaper_waits = 32;

  enum class step { next, stop, retry };

  // In admission.cpp: judging one request.

  [[nodiscard]] std::size_t largest_request() const noexcept;
  [[nodiscard]] std::size_t free_bytes() const noexcept;
  [[nodiscard]] std::optional<shortage> never_fits(std::size_t bytes,
                                                   const budget_state* budget) const;
  [[nodiscard]] std::optional<shortage> would_overtake(const budget_state* budget,
                                                       std::size_t bytes);
  attempt take(const demand& wanted);
  attempt take_blocks(const demand& wanted);
  bool would_jump_queue(const demand& wanted) noexcept;
  [[nodiscard]] std::optional<overtaken> may_be_overtaken(const demand& wanted) const noexcept;
  void put_back(const blocks& taken);
  std::uint64_t log_grant(const budget_state* budget, std::size_t bytes, bool entitled) noexcept;

  // In admission_waiters.cpp: the waiters' turns.

  void enqueue(queued newcomer) noexcept;
  std::unique_ptr<waiter> remove(std::uint64_t number) noexcept;
  bool serve_in_turn();
  bool end_turn(const waiter& next);
  step try_waiter(queued& next, bool entitled);
  void wait_for_budget(queued& next);
  void wait_for_device(queued& next);
  std::optional<instant> holds_back(queued& next, const budget_state* scope,
                                    hold_back::outlook seen);
  [[nodiscard]] bool device_could_hold(const waiter& request) const noexcept;
  [[nodiscard]] bool nothing_will_be_freed() const noexcept;
  void grant(waiter& served, const blocks& taken, bool entitled);
  void retry_driver() noexcept;
  void set_alarm();

  // In admission_budgets.cpp: limits, guaranteed shares and reservations.

  void refuse_hopeless(const budget_state* scope);
  void set_guarantee(budget_state& budget, std::size_t bytes) noexcept;
  void resize_carve_out(const budget_state& budget, std::size_t more_paged_bytes = 0) noexcept;
  bool measure_growth(waiter& request);
  void grant_range(waiter& served, const blocks& taken, bool entitled);
  void resize_holder(holder& own, std::size_t bytes) noexcept;
  void measure_growths(holder& own);
  bool end_deadlock();
  bool preempt_in(const budget_state* scope);

  // In admission_evictions.cpp: evicting regions.
  [[nodiscard]] bool has_pager() const noexcept;
  [[nodiscard]] bool is_short() const noexcept { return found_.is_short || pages_are_short_; }
  [[nodiscard]] bool is_room_coming(const budget_state* scope) const noexcept;
  attempt take_evicting(const demand& wanted);
  [[nodiscard]] std::size_t headroom_against(const demand& wanted,
                                             const budget_state* scope) const noexcept;
  bool is_patient(const demand& wanted) noexcept;
  shortage wait_for_commands(const demand& wanted);
  std::optional<attempt> check_headroom(const demand& wanted, std::size_t device_headroom);
  [[nodiscard]] bool would_evict_headroom(const demand& wanted,
                                          const room_wanted& room) const noexcept;
  [[nodiscard]] room_wanted room_for(const demand& wanted) const;
  [[nodiscard]] std::size_t bytes_to_evict(const demand& wanted) const noexcept;
  bool evict_in_budget(queued& next);
  bool evict_for_carve_outs();

  // In admission_commits.cpp.
  bool measure_commit(waiter& request);
  bool measure_commit_again(queued& next);
  attempt take_pages(const waiter& request);

  // In admission_shortages.cpp: saying what is short.

  static shortage budget_is_full(const budget_state& budget);
  [[nodiscard]] std::string behind(const waiter& head) const;
  void refuse(const waiter& refused, const shortage& why, const std::string& usage_text);
  [[nodiscard]] std::size_t bytes_short(std::size_t bytes, const budget_state* budget,
                                        const shortage& why) const noexcept;
  void note_stuck(queued& stuck, const shortage& why);
  [[nodiscard]] std::optional<shortage> obstacle_to(const queued& stuck) const;
  static const budget_state* scope_of(const queued& stuck, const shortage& why) noexcept;
  [[nodiscard]] bool is_stalled(const queued& stuck, const shortage& why) const;
  void warn_of(queued& stalled, const shortage& why, instant now);
  void look_for_stall();
  bool time_out_waiters();

  device_state& device_;
  heap_set& memory_;
  pager* pager_;
  memory_account& account_;
  shortage_report errors_;
  wait_queue queue_;
  grant_log grants_;
  carve_outs carve_outs_{device_, memory_};
  holder_table holders_;
  std::size_t guaranteed_bytes_ = 0;

  findings found_;
  bool pages_are_short_ = false;
  std::uint64_t changes_ = 1;   // To the memory that is free.
  std::uint64_t last_gain_ = 1; // The last of those that was not the reaper's.
  bool watching_ = false;       // For the next change.
  std::size_t newcomers_ = 0;   // Waiters that still block the shortcut.
  std::unordered_map<const timeline*, std::uint64_t> watched_;
  std::map<std::uint64_t, promise<memory_pressure>> pressure_watchers_;
  std::optional<error> closed_;

  // Under pressure it grants a few waiters at a time, and reads its mail between those turns.
  std::size_t grants_in_turn_ = 0;
  std::size_t bytes_in_run_ = 0; // Granted since it last had no more to grant.
  bool between_turns_ = false;

  std::set<instant> alarms_;
  instant retry_at_ = instant::max(); // While the driver is what refuses.
  std::chrono::milliseconds retry_after_{};
  instant preempt_at_ = instant::max();
  std::uint64_t suspect_ = 0; // A waiter that may be stalled, and when to look.
  instant suspect_at_ = instant::max();
  std::uint64_t suspect_changes_ = 0;
  instant quiet_until_{}; // No warning comes sooner.
};

} // namespace troupe::detail
