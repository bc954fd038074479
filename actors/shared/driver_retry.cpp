#include "actors/shared/driver_retry.hpp"

#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

/// Blocks until `actor` has answered a request, or has stopped.
template <class Request, class Address>
void round_trip(Address& actor) {
  nofail([&] { ask<void>([&](promise<void> answer) { actor.send(Request{std::move(answer)}); }); });
}

} // namespace

bool driver_retry::make_room() {
  if (device_.lost.get() != nullptr)
    return is_leaving_ = false;
  if (++steps_ > 1)
    return steps_ == 2 && wait_for_reaper();
  trim_cache();
  return true;
}

void driver_retry::give_up(const std::exception& why) const {
  assert(std::current_exception() != nullptr);
  if (!is_leaving_)
    throw;
  throw error{errc::would_block, std::string{why.what()} +
                                     "; cached segments must be freed first, which waits for "
                                     "all queued work and for any capture to end"};
}

// A trim is answered only when the reaper has been, but the flush behind it does not wait for that.
void driver_retry::trim_cache() {
  if (device_.main_memory.has_pending_blocks() && this_thread_role != thread_role::release_actor)
    round_trip<end_drain>(device_.release);

  const auto trimmed = nofail([] { return std::make_shared<future_state<std::size_t>>(); });
  device_.retry_trims.add(1);
  trimmed->then(nofail_job([&unfinished = device_.retry_trims] { unfinished.subtract(1); }));
  device_.actor.send(trim_heaps{nullptr, promise<std::size_t>{trimmed}});
  round_trip<flush>(device_.actor);
  is_leaving_ = device_.retry_trims.get() != 0;
}

// The reaper waits for the device's work, and for every capture to end. So only a task may wait for
// it while there is work. If that task has a capture open, it must be between two pieces of it, and
// then it gives the reaper a turn.
bool driver_retry::wait_for_reaper() {
  const task_state* task = running_task;
  const bool in_capture = task != nullptr && task->stream.captured.is_open();
  const bool may_wait = task == nullptr ? !on_actor_thread() && !device_.may_be_busy()
                                        : (!in_capture || &task->stream.device == &device_) &&
                                              !task->stream.is_capturing();
  if (!may_wait || device_.host_is_capturing())
    return false;

  if (in_capture)
    device_.reaper.send(capture_ended{});
  nofail([this] {
    ask<void>([this](promise<void> done) {
      device_.reaper.send(reap{[] {}, [done = std::move(done)]() mutable { done.succeed(); }});
    });
  });
  if (in_capture)
    round_trip<capture_begins>(device_.reaper);
  is_leaving_ = false;
  return true;
}

} // namespace troupe::detail
