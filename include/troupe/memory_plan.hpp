#pragma once

#include "troupe/buffer.hpp"
#include "troupe/future.hpp"
#include "troupe/saturating_time.hpp"
#include "troupe/stats.hpp"

#include <chrono>
#include <cstddef>
#include <memory>

namespace troupe {

/// Options for `device::make_memory_plan`.
struct plan_options {
  /// The longest that the search for one layout may take, on the runtime's planner thread.
  saturating_duration time_limit = std::chrono::milliseconds{200};
};

/// One pass of a workload under a `memory_plan`, such as one inference. Its blocks are known by the
/// order in which they are allocated. Move it freely, but use it from one thread at a time.
class TROUPE_API planned_run {
public:
  /// A run that has ended.
  planned_run() noexcept;
  planned_run(planned_run&&) noexcept;
  planned_run& operator=(planned_run&&) noexcept;

  /// Calls `end`.
  ~planned_run();

  /// Frees the fast memory for the next run, and never waits. This one's buffers stay good, and may
  /// be dropped at any time.
  void end() noexcept;

  /// `stream::allocate`, from the block's slot in fast memory if that is large enough and vacant.
  /// Such a buffer is charged to no budget. Throws `invalid_argument` if the run has ended.
  [[nodiscard]] buffer allocate(std::size_t bytes);

private:
  friend class memory_plan;

  explicit planned_run(std::unique_ptr<detail::run_state> state) noexcept;

  std::unique_ptr<detail::run_state> state_;
};

/// Learns the sizes, lifetimes and accesses of a workload's blocks, and serves later runs of it
/// from fixed offsets in a stream's fast memory. It plans again, in the background, when they
/// change.
///
/// A shared, thread-safe handle, made by `device::make_memory_plan`.
class TROUPE_API memory_plan {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  memory_plan() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const memory_plan&, const memory_plan&) = default;

  /// Never waits. A plan, and a stream's fast memory, serve one run at a time: a run that finds
  /// either in use, or the memory being changed, is served from the heap and teaches the plan
  /// nothing. Throws `invalid_argument` for a stream of another device.
  [[nodiscard]] planned_run begin_run(const stream& on) const;

  /// Completes when the planning that the runs so far have started is done. Runs need not wait.
  [[nodiscard]] future<void> sync() const;

  /// The statistics of the runs that have ended. Never waits.
  [[nodiscard]] plan_stats stats() const;

private:
  friend class device;

  [[nodiscard]] detail::plan_state& state() const;

  std::shared_ptr<detail::plan_state> state_;
};

} // namespace troupe
