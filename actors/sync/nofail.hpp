#pragma once

// Host allocations that must not fail.
//
// Most may: the caller gets `std::bad_alloc`, or the actor dies and its device is lost. But some
// steps can be neither refused nor undone, such as sending a command that has its number, and
// giving up on one would leave somebody waiting for good. Those go through `nofail`.

#include "troupe/detail/callable.hpp"

#include <new>
#include <utility>

namespace troupe::detail {

/// Sets some of the host's memory aside for `nofail`, unless some is already.
void keep_host_reserve() noexcept;

/// Gives up the reserve or, once that has gone, leaves other threads time to free memory. After
/// about a second of `failures` it does `abort_for_host_memory`.
void recover_host_memory(int failures) noexcept;

[[noreturn]] void abort_for_host_memory() noexcept;

/// Repeats `step` until it does not throw `std::bad_alloc`. @pre Repeating it is harmless.
template <class Step>
decltype(auto) nofail(Step step) {
  for (int failures = 0;; recover_host_memory(++failures)) {
    try {
      return step();
    } catch (const std::bad_alloc&) {
    }
  }
}

template <class Fn>
job nofail_job(Fn fn) noexcept {
  return nofail([&] { return job{std::move(fn)}; }); // It allocates before it moves.
}

} // namespace troupe::detail
