#pragma once

// The cases that play allocation logs.

#include "benchmarks/compare/allocator.hpp"
#include "benchmarks/compare/meter.hpp"

namespace contest {

/// How a log's allocations are dealt: each stream in turn gets `turn` of them.
struct dealing {
  std::size_t streams = 1;
  std::size_t turn = 1;
};

/// A block is freed on the stream that it was allocated on.
template <class Allocator>
class trace_player {
public:
  trace_player(Allocator& from, const replay::trace& log, dealing dealt = {})
      : from_(from), log_(log), turn_(dealt.turn), slots_(log.slots) {
    while (streams_.size() < dealt.streams)
      streams_.push_back(from_.make_stream());
  }

  trace_player(const trace_player&) = delete;
  trace_player& operator=(const trace_player&) = delete;
  ~trace_player() { free_all(); }

  /// Plays the log once, and frees what it leaves.
  void play() {
    std::size_t stream = 0;
    std::size_t left = turn_;
    for (const replay::event& next : log_.events) {
      slot& own = slots_[next.slot];
      if (next.what == replay::action::allocate) {
        own.stream = stream;
        own.block = from_.allocate(streams_[stream], next.bytes);
        if (--left == 0) {
          left = turn_;
          stream = stream + 1 < streams_.size() ? stream + 1 : 0;
        }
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

  Allocator& from_;
  const replay::trace& log_;
  std::size_t turn_;
  std::vector<typename Allocator::stream> streams_;
  std::vector<slot> slots_;
};

/// One call of a log, once warm. It is the mean over the logs.
template <class Allocator, std::size_t Streams>
figures replay_calls(const settings& given) {
  const logs all = given.traces();
  const clock::duration length = given.length / static_cast<clock::rep>(all.size());
  cost sum;
  for (const auto& [name, log] : all) {
    Allocator from;
    trace_player<Allocator> player{from, log, {Streams}};
    sum = sum + cost_of(length, [&] { player.play(); }) / (log.events.size() + log.leaks.size());
  }
  return timed(given.name, sum / all.size());
}

/// The cases that count what a log takes from the driver. They give figures for each log.
cases trace_memory_cases(opener open);

} // namespace contest
