#pragma once

#include "actors/shared/block_usage.hpp"
#include "actors/shared/runtime_state.hpp"
#include "runtime/fast_memory/layout.hpp"
#include "troupe/device.hpp"

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

namespace troupe::detail {

/// What a plan shares with the planner. It has one search under way at most.
struct pending_search {
  std::stop_source abandoned;
  flag searching; ///< A run sets it, and the planner clears it after leaving its result.
  handoff<const layout> result;
  figure<std::uint64_t> layouts_made;
};

/// What is behind a `memory_plan`.
struct plan_state {
  plan_state(device on, plan_options options) : owner(std::move(on)), options(options) {}
  plan_state(const plan_state&) = delete;
  plan_state& operator=(const plan_state&) = delete;
  ~plan_state() { search->abandoned.request_stop(); }

  /// Has the planner make a layout, unless the last is not in yet, or this plan has used up its
  /// ration.
  void search_for(run_record run, std::size_t capacity);

  /// Takes in what the planner has finished.
  void collect();

  const device owner;
  const plan_options options;
  const std::shared_ptr<pending_search> search = std::make_shared<pending_search>();

  figure<std::uint64_t> runs;
  figure<std::uint64_t> unplanned_runs;
  figure<std::uint64_t> requested_bytes;
  figure<std::uint64_t> fast_bytes;
  figure<std::uint64_t> outgrown_bytes;
  figure<std::uint64_t> blocked_bytes;

  // The rest is for the one run that has set this.
  flag in_run;
  layout_cache layouts;
  std::vector<std::shared_ptr<const block_usage>> last_usages;
  std::uint64_t rationed_until = 0; ///< In runs.
};

/// What is behind a `planned_run`.
class run_state {
public:
  /// Later blocks come from the heap.
  static constexpr std::size_t max_blocks = 65536;

  run_state(std::shared_ptr<plan_state> plan, stream on);
  run_state(const run_state&) = delete;
  run_state& operator=(const run_state&) = delete;
  ~run_state();

  buffer allocate(std::size_t bytes);

private:
  /// The block's slot, or else the figure that its bytes count towards, if any.
  block* try_slot(std::size_t bytes, shared_heap& heap, std::uint64_t*& missed);
  void learn();

  std::shared_ptr<plan_state> plan_;
  const stream open_;
  stream_state& stream_;
  std::optional<fast_slot::loan> region_; // Set if this run has the region and the plan to itself.
  std::shared_ptr<run_clock> clock_ = std::make_shared<run_clock>(0);
  plan_stats figures_;

  // By the blocks' order.
  run_record record_;
  std::vector<std::shared_ptr<const block_usage>> usages_;
  std::vector<bool> served_;
  std::vector<bool> held_over_; // The last run's, that were live when this began.
};

} // namespace troupe::detail
