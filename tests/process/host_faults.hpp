#pragma once

// Makes the host refuse memory or threads, by replacing `operator new` and `pthread_create`.

#include <array>

namespace troupe::testing {

struct host_fault {
  enum { allocations, threads } of;
  long first;         ///< Counting from 1. The simulated GPU's own are passed over.
  bool lasts = false; ///< Whether the later ones are refused too.
};

/// The first that was refused.
struct strike_report {
  long number = 0; ///< Zero if none was.
  int depth = 0;
  std::array<void*, 48> stack{};
};

/// @pre It is called once in a process.
void plan_host_fault(const host_fault& wanted, strike_report& to);

/// For the process that made the report, or for its parent.
void print_stack(const strike_report& struck);

} // namespace troupe::testing
