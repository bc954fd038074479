#pragma once

#include "benchmarks/compare/cases/churn.hpp"
#include "benchmarks/compare/cases/growth.hpp"
#include "benchmarks/compare/cases/traces.hpp"

namespace contest {

/// The cases that every allocator plays. `ByPointer` is the form of it that a framework would use.
template <class Allocator, class ByPointer = Allocator>
cases common_cases() {
  cases all{{"pair", {pair<Allocator>}},
            {"paced_pair", {paced_pair<ByPointer>}},
            {"two_streams", {two_threads<Allocator, false>}},
            {"shared_stream", {two_threads<Allocator, true>}},
            {"replay", {replay_calls<Allocator, 1>}},
            {"four_streams_replay", {replay_calls<Allocator, 4>, rounds::few}}};
  all.merge(trace_memory_cases(open_any<Allocator>));
  all.merge(growth_cases(open_any<Allocator>));
  return all;
}

} // namespace contest
