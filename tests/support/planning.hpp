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

/// Plays one run, waits for any planning that it starts, and returns the bytes that were fast.
template <class Fn>
std::uint64_t play(const memory_plan& plan, Fn workload) {
  const std::uint64_t before = plan.stats().fast_bytes;
  {
    planned_run run = plan.begin_run();
    workload(run);
  }
  plan.sync().get();
  return plan.stats().fast_bytes - before;
}

/// Teaches a plan that two blocks of this size follow each other.
inline memory_plan plan_for_two_in_turn(const stream& on, std::size_t bytes) {
  memory_plan plan = on.make_memory_plan();
  play(plan, [&](planned_run& run) {
    (void)run.allocate(bytes);
    (void)run.allocate(bytes);
  });
  return plan;
}

} // namespace troupe::testing
