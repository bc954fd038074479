// The part of tests/doubles/sim/control.hpp that Python's tests and benchmark call, through ctypes.

#include "tests/doubles/sim/control.hpp"

#include <string>

namespace sim = troupe::sim;

extern "C" {

void troupe_sim_hold(void* stream) {
  sim::hold(stream);
}

void troupe_sim_release(void* stream) {
  sim::release(stream);
}

std::uint64_t troupe_sim_seed() {
  return sim::seed();
}

std::uint64_t troupe_sim_calls(const char* function) {
  return sim::calls(function);
}

/// One to a line, and good until this thread's next call.
const char* troupe_sim_take_violations() {
  thread_local std::string lines;
  lines.clear();
  for (const std::string& each : sim::take_violations())
    lines += each + '\n';
  return lines.c_str();
}
}
