#pragma once

// What a stretch of work costs the whole process.

#include "benchmarks/compare/harness.hpp"
#include "benchmarks/counter.hpp"

namespace contest {

/// To troupe's actors. It stays zero in a program that does not count them.
inline counter messages_sent;

struct cost {
  /// Since the process began. The difference of two is the cost of what came between.
  static cost so_far();

  double wall_ns = 0;
  double cpu_ns = 0; ///< Over all threads.
  double messages = 0;

  // Only the stand-in counts these.
  double calls = 0;
  double handles = 0;
  double mappings = 0;
  double events = 0;
};

cost operator+(const cost& first, const cost& second);
cost operator-(const cost& later, const cost& earlier);
cost operator/(const cost& all, std::size_t count);

/// NAME_ns, NAME_cpu_ns, NAME_messages and NAME_calls, without those that nothing here counts.
figures timed(const std::string& name, const cost& one);

/// The same with NAME_us and NAME_cpu_us.
figures timed_in_us(const std::string& name, const cost& one);

/// A figure that only the stand-in can give, or none on a GPU.
figures if_counted(const std::string& name, double figure);

/// A count of messages, or none in a program that does not count them.
figures if_sent(const std::string& name, double figure);

using work = std::function<void()>;

cost cost_once(const work& pass);

/// Calls `pass` once to warm up, and then for `length`. Gives the cost of one call.
cost cost_of(clock::duration length, const work& pass);

/// The same for `part` and then `rest`. The wall time is that of `part` alone.
cost cost_of_part(clock::duration length, const work& part, const work& rest);

/// The same for `part`, with a pause after each call. The pauses keep a core busy, as a framework
/// would, and count as neither wall time nor CPU.
cost cost_when_paced(clock::duration length, clock::duration pause, const work& part);

inline double nanoseconds(clock::duration time) {
  return std::chrono::duration<double, std::nano>{time}.count();
}

double percentile(std::vector<clock::duration> samples, double share);

/// Of this process.
double count_threads();

} // namespace contest
