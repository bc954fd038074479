#include "actors/shared/watch_list.hpp"

#include "actors/shared/pinning.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cassert>
#include <chrono>
#include <thread>

namespace troupe::detail {

void watch_list::run(lazy_activation& thread) noexcept {
  // The list is another watcher's as soon as this one rests or subscribes.
  while (command* head = oldest_ != nullptr ? oldest_ : issued_.take_or_rest()) {
    oldest_ = head;
    thread.ensure();
    outwait(*head);

    // What it waited for is done too, but those streams' watchers may not have said so yet, and
    // nobody should see an effect finish before its cause.
    for (const auto [other, number] : head->waits)
      if (!other->finished.reached(number))
        return other->finished.when(number, [this] { stream_.device.watchers.post(*this); });

    // Another device may have been lost after this command was issued behind it.
    nofail([head] { fail_with_inputs(*head); });
    oldest_ = head->next;
    finish(command_ptr{head});
  }
}

void watch_list::outwait(command& head) noexcept {
  native_event event = std::exchange(head.event, nullptr);
  if (event == nullptr)
    return;
  device_state& device = stream_.device;
  try {
    status done = device.driver->events()->wait_for_event(event);
    while (done.code == status::in_capture && stream_.has_host_launches())
      done = wait_after_capture();
    if (done)
      return;
    device.lose(done);
  } catch (...) {
    device.lose_with_actor(cause_of_throw("a watcher"));
  }

  // Unless the device has really faulted, it is still running the command and needs its memory.
  device.runtime.log.guard("the driver",
                           [&] { (void)device.driver->events()->wait_for_event(event); });
  head.result->failure.set(*device.lost.get());
}

// The host has begun a capture unannounced, so the event is of no use. Nothing says when a capture
// ends, so this has to poll.
status watch_list::wait_after_capture() {
  do
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  while (stream_.is_capturing());
  return stream_.device.driver->wait_for_stream(stream_.facts.native);
}

void watch_list::finish(command_ptr done) noexcept {
  const command_id position = done->result->command;
  const error* why = done->result->failure.get();
  stream_.device.runtime.record(event::finished{position}, why != nullptr ? why->what() : "");
  if (why != nullptr)
    report_failed_writes(*done);
  const std::shared_ptr<page_demand> pages = std::move(done->pages);
  done.reset();
  if (pages)
    unpin_pages(*pages);
  assert(stream_.timeline.finished.value() == position.number - 1);
  stream_.timeline.finishing.advance(position.number);
  stream_.timeline.finished.advance(position.number);
  seen_off_ = position.number;
  close_if_last(position.number);
}

void watch_list::then_close(std::uint64_t last) noexcept {
  last_ = last;
  close_if_last(seen_off_);
}

// Destroying a library's handle waits for the whole device, so that is the reaper's work.
void watch_list::close_if_last(std::uint64_t number) noexcept {
  if (last_ != number || !last_.compare_exchange_strong(number, not_closing))
    return;
  const auto destroy = [&stream = stream_] {
    stream_resources held = std::exchange(stream.issuer.resources, {});
    held.destroy();
    stream.publish(held);
    if (stream.owned)
      stream.device.gave_back(stream.device.driver->destroy_stream(stream.facts.native),
                              "a stream");
  };
  const auto report = [&stream = stream_] {
    stream.released.advance(stream.generation());
    stream.device.actor.send(stream_closed{&stream});
  };
  stream_.device.reaper.send(reap{nofail_job(destroy), nofail_job(report)});
}

bool fail_with_inputs(const command& reader) {
  const outcome* input = reader.inputs.failed();
  if (input == nullptr)
    return false;
  // The first cause travels unchanged down a chain of readers.
  const error& cause = *input->failure.get();
  fail_command(*reader.result,
               cause.code() == errc::dependency_failed
                   ? cause
                   : error{errc::dependency_failed,
                           std::string{"an input was not written: "} + cause.what(), cause},
               input);
  return true;
}

} // namespace troupe::detail
