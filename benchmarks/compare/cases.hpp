#pragma once

// The cases that every allocator plays. An `Allocator` has:
//
//     stream make_stream();
//     block allocate(const stream&, size_t);  // Or throws `does_not_fit`.
//     void free(const stream&, block&);       // Empties it, and ignores one that is empty.
//
// and, for `cross_stream_ns`:
//
//     void use_on(const stream&, block&);
//     void finish();                          // Does whatever it has put off.

#include "benchmarks/compare/harness.hpp"
#include "benchmarks/instant_cudart.hpp"

#include <array>
#include <barrier>
#include <utility>

namespace contest {

/// One thread's live blocks.
template <class Allocator>
class churner {
public:
  churner(Allocator& from, typename Allocator::stream on, std::uint64_t seed)
      : from_(from), on_(std::move(on)), steps_(churn_steps(seed)) {
    play(steps_.size());
  }

  churner(const churner&) = delete;
  churner& operator=(const churner&) = delete;

  ~churner() {
    for (auto& each : blocks_)
      from_.free(on_, each);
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

inline constexpr std::size_t batch = 1024;

template <class Allocator>
double pair_ns(const settings& given) {
  Allocator from;
  churner<Allocator> one{from, from.make_stream(), 1};
  return ns_per_pass(given.length, [&] { one.play(batch); }) / batch;
}

/// Gives the pairs a second, and the 99th percentile of a call in a second stretch.
template <class Allocator>
std::pair<double, double> two_threads(const settings& given, bool share_a_stream) {
  Allocator from;
  const auto first = from.make_stream();
  const std::array streams{first, share_a_stream ? first : from.make_stream()};
  std::array<double, 2> rates{};
  std::array<std::vector<clock::duration>, 2> times;
  std::barrier together{2};
  on_two_threads([&](std::size_t index) {
    churner<Allocator> own{from, streams.at(index), index + 1};
    together.arrive_and_wait();
    rates.at(index) = 1e9 * batch / ns_per_pass(given.length, [&] { own.play(batch); });

    std::vector<clock::duration> own_times;
    together.arrive_and_wait();
    for (const auto end = clock::now() + given.length / 2; clock::now() < end;)
      own.sample(own_times);
    times.at(index) = std::move(own_times);
  });
  times[0].insert(times[0].end(), times[1].begin(), times[1].end());
  return {rates[0] + rates[1], percentile(std::move(times[0]), 0.99)};
}

template <class Allocator>
double cross_stream_ns(const settings& given) {
  Allocator from;
  const auto own_stream = from.make_stream();
  const auto other = from.make_stream();
  const std::vector<step> steps = churn_steps(1);
  const auto pass = [&] {
    for (const step next : steps) {
      auto block = from.allocate(own_stream, next.bytes);
      from.use_on(other, block);
      from.free(own_stream, block);
    }
    from.finish();
  };
  return ns_per_pass(given.length, pass) / static_cast<double>(steps.size());
}

/// Plays a trace, whose allocations go to the streams in turn.
template <class Allocator>
class trace_player {
public:
  trace_player(const replay::trace& log, std::size_t streams) : log_(log), slots_(log.slots) {
    while (streams_.size() < streams)
      streams_.push_back(from_.make_stream());
  }

  trace_player(const trace_player&) = delete;
  trace_player& operator=(const trace_player&) = delete;
  ~trace_player() { free_all(); }

  void play() {
    std::size_t turn = 0;
    for (const replay::event& next : log_.events) {
      slot& own = slots_[next.slot];
      if (next.what == replay::action::allocate) {
        own.stream = turn = turn + 1 < streams_.size() ? turn + 1 : 0;
        own.block = from_.allocate(streams_[turn], next.bytes);
      } else if (next.what != replay::action::nothing) {
        from_.free(streams_[own.stream], own.block);
      }
    }
    free_all();
  }

private:
  struct slot {
    typename Allocator::block block{};
    std::size_t stream = 0;
  };

  void free_all() {
    for (slot& each : slots_)
      from_.free(streams_[each.stream], each.block);
  }

  const replay::trace& log_;
  Allocator from_;
  std::vector<typename Allocator::stream> streams_;
  std::vector<slot> slots_;
};

/// For one call, once warm.
template <class Allocator>
double replay_ns(const settings& given, std::size_t streams) {
  const replay::trace& log = given.traces.at(0);
  trace_player<Allocator> player{log, streams};
  return ns_per_pass(given.length, [&] { player.play(); }) /
         static_cast<double>(log.events.size() + log.leaks.size());
}

/// What the stand-in sees of two passes.
template <class Allocator>
figures memory(const settings& given, std::size_t streams) {
  const replay::trace& log = given.traces.at(0);
  figures seen{{"peak_live", static_cast<double>(log.peak_live_bytes)}};
  try {
    trace_player<Allocator> player{log, streams};
    player.play();
    const instant_usage first = instant_usage_so_far();
    if (first.peak_bytes < log.peak_live_bytes)
      throw std::logic_error{"less was reserved than was live"};
    seen["reserved"] = static_cast<double>(first.peak_bytes);
    seen["calls"] = static_cast<double>(first.memory_calls);
    player.play();
    seen["calls_again"] = static_cast<double>(instant_usage_so_far().memory_calls) - seen["calls"];
  } catch (const does_not_fit&) {
    // The figures that are missing say so.
  }
  return seen;
}

template <class Allocator>
double startup_us() {
  const auto start = clock::now();
  Allocator from;
  const auto on = from.make_stream();
  auto block = from.allocate(on, 1);
  const clock::duration taken = clock::now() - start;
  from.free(on, block);
  return nanoseconds(taken) / 1000;
}

/// A case that gives the one figure of its own name.
template <class Fn>
cases::value_type single(const std::string& name, Fn measure) {
  return {name, [=](const settings& given) { return figures{{name, measure(given)}}; }};
}

template <class Allocator>
cases allocator_cases() {
  return {
      single("pair_ns", pair_ns<Allocator>),
      {"two_streams",
       [](const settings& given) {
         const auto [rate, p99] = two_threads<Allocator>(given, false);
         return figures{{"two_streams_pairs_per_s", rate}, {"two_streams_p99_ns", p99}};
       }},
      single("shared_stream_pairs_per_s",
             [](const settings& given) { return two_threads<Allocator>(given, true).first; }),
      single("replay_ns", [](const settings& given) { return replay_ns<Allocator>(given, 1); }),
      single("four_streams_replay_ns",
             [](const settings& given) { return replay_ns<Allocator>(given, 4); }),
      single("startup_us", [](const settings&) { return startup_us<Allocator>(); }),
      {"memory", [](const settings& given) { return memory<Allocator>(given, 1); }},
      {"four_streams_memory", [](const settings& given) { return memory<Allocator>(given, 4); }}};
}

} // namespace contest
