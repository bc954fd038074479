#pragma once

// The cases that time a warm allocator on churn.

#include "benchmarks/compare/allocator.hpp"
#include "benchmarks/compare/meter.hpp"
#include "benchmarks/compare/workloads.hpp"

#include <array>
#include <future>
#include <utility>

namespace contest {

inline constexpr std::size_t batch = 1024;

/// One thread's live blocks, on cache lines of their own.
template <class Allocator>
class alignas(64) churner {
public:
  churner(Allocator& from, typename Allocator::stream on, std::vector<step> steps)
      : from_(from), on_(std::move(on)), steps_(std::move(steps)) {}

  churner(const churner&) = delete;
  churner& operator=(const churner&) = delete;

  ~churner() {
    for (auto& each : blocks_)
      from_.free(on_, each);
  }

  /// Plays every step, unless that would take long.
  void warm_up() {
    const auto end = clock::now() + std::chrono::milliseconds{250};
    while (played_ < steps_.size() && clock::now() < end)
      play(batch);
  }

  void play(std::size_t count) {
    for (const std::size_t end = played_ + count; played_ < end; ++played_) {
      const step next = steps_[played_ & (steps_.size() - 1)];
      from_.free(on_, blocks_[next.slot]);
      blocks_[next.slot] = from_.allocate(on_, next.bytes);
    }
  }

  /// Times each call of one step.
  void sample(std::vector<clock::duration>& times) {
    const step next = steps_[played_++ & (steps_.size() - 1)];
    const auto start = clock::now();
    from_.free(on_, blocks_[next.slot]);
    const auto freed = clock::now();
    blocks_[next.slot] = from_.allocate(on_, next.bytes);
    times.insert(times.end(), {freed - start, clock::now() - freed});
  }

private:
  Allocator& from_;
  typename Allocator::stream on_;
  std::vector<step> steps_;
  std::size_t played_ = 0;
  std::array<typename Allocator::block, live_blocks> blocks_{};
};

template <class Allocator>
cost cost_of_a_pair(const settings& given, Allocator& from, typename Allocator::stream on) {
  churner<Allocator> one{from, std::move(on), churn_steps(1)};
  one.warm_up();
  return cost_of(given.length, [&] { one.play(batch); }) / batch;
}

template <class Allocator>
figures pair(const settings& given) {
  Allocator from;
  return timed(given.name, cost_of_a_pair(given, from, from.make_stream()));
}

/// With 10 microseconds between pairs, as under a framework, so that frees cannot share an event.
template <class Allocator>
figures paced_pair(const settings& given) {
  Allocator from;
  churner<Allocator> one{from, from.make_stream(), churn_steps(1)};
  one.warm_up();
  const cost each =
      cost_when_paced(given.length, std::chrono::microseconds{10}, [&] { one.play(1); });
  return timed(given.name, each) + if_counted(given.name + "_events_per_1000", 1000 * each.events);
}

/// Calls `play(0)` and `play(1)` on two threads, and waits for both.
inline void on_two_threads(const std::function<void(std::size_t)>& play) {
  auto other = std::async(std::launch::async, [&] {
    open_device();
    play(1);
  });
  play(0);
  other.get();
}

/// The 99th percentile of a call is from a second stretch.
template <class Allocator, bool ShareAStream>
figures two_threads(const settings& given) {
  Allocator from;
  const auto first = from.make_stream();
  std::array<churner<Allocator>, 2> own{
      {{from, first, churn_steps(1)},
       {from, ShareAStream ? first : from.make_stream(), churn_steps(2)}}};
  own[0].warm_up();
  own[1].warm_up();

  std::array<std::size_t, 2> pairs{};
  const cost all = cost_once([&, end = clock::now() + given.length] {
    on_two_threads([&](std::size_t index) {
      for (; pairs.at(index) == 0 || clock::now() < end; pairs.at(index) += batch)
        own.at(index).play(batch);
    });
  });
  const cost each = all / (pairs[0] + pairs[1]);

  std::array<std::vector<clock::duration>, 2> times;
  on_two_threads([&, end = clock::now() + given.length / 2](std::size_t index) {
    std::vector<clock::duration> own_times;
    while (own_times.empty() || clock::now() < end)
      own.at(index).sample(own_times);
    times.at(index) = std::move(own_times);
  });
  times[0].insert(times[0].end(), times[1].begin(), times[1].end());
  return timed(given.name, each) +
         figures{{given.name + "_pairs_per_s", 1e9 / each.wall_ns},
                 {given.name + "_p99_ns", percentile(std::move(times[0]), 0.99)}};
}

/// Allocates a block, says that another stream uses it, and frees it.
template <class Allocator>
figures cross_stream(const settings& given) {
  Allocator from;
  const auto own = from.make_stream();
  const auto other = from.make_stream();
  const std::vector<step> steps = churn_steps(1);
  const cost all = cost_of(given.length, [&] {
    for (const step next : steps) {
      auto block = from.allocate(own, next.bytes);
      from.use_on(own, other, block);
      from.free(own, block);
    }
    from.finish();
  });
  return timed(given.name, all / steps.size()) +
         figures{{given.name + "_mib", in_mib(held_by(from).peak_bytes)}};
}

} // namespace contest
