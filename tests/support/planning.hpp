#pragma once

#include "troupe/troupe.hpp"

#include <cstddef>
#include <functional>
#include <span>

namespace troupe::testing {

/// Gives a stream fast memory that any device can have, and says which buffers lie in it.
class fast_arena {
public:
  fast_arena(const stream& on, std::size_t bytes, fast_memory_options options = {}) {
    buffer memory = on.allocate(bytes);
    range_ = {static_cast<std::byte*>(memory.data()), bytes};
    on.set_fast_memory(std::move(memory), options).get();
  }

  [[nodiscard]] std::span<std::byte> range() const { return range_; }

  [[nodiscard]] bool holds(const buffer& block) const {
    const auto* begin = static_cast<const std::byte*>(block.data());
    return std::less_equal{}(range_.data(), begin) &&
           std::less_equal{}(begin + block.size(), range_.data() + range_.size());
  }

private:
  std::span<std::byte> range_;
};

/// A plan that always runs on one stream.
struct stream_plan : memory_plan {
  explicit stream_plan(stream on, plan_options options = {})
      : memory_plan(on.device().make_memory_plan(options)), on(std::move(on)) {}

  [[nodiscard]] planned_run begin_run() const { return memory_plan::begin_run(on); }

  stream on;
};

/// Plays one run, waits for any planning that it starts, and returns the bytes that were fast.
template <class Fn>
std::uint64_t play(const stream_plan& plan, Fn workload) {
  const std::uint64_t before = plan.stats().fast_bytes;
  {
    planned_run run = plan.begin_run();
    workload(run);
  }
  plan.sync().get();
  return plan.stats().fast_bytes - before;
}

/// Teaches a plan that two blocks of this size follow each other.
inline stream_plan plan_for_two_in_turn(const stream& on, std::size_t bytes) {
  stream_plan plan{on};
  play(plan, [&](planned_run& run) {
    (void)run.allocate(bytes);
    (void)run.allocate(bytes);
  });
  return plan;
}

} // namespace troupe::testing
