#include "actors/stream/watcher.hpp"

#include <cassert>

#include <chrono>
#include <thread>

namespace troupe::detail {

std::unique_ptr<receiver<watcher_message>> watcher::spawn(stream_state& stream) {
  runtime_state& runtime = stream.device.runtime;
  try {
    return runtime.actors->spawn<watcher_message>("troupe-watcher",
                                                  std::make_unique<watcher>(stream));
  } catch (const error& why) {
    runtime.log.write(log_level::warning, why.what());
    return std::make_unique<watcher>(stream);
  }
}

void watcher::receive(watcher_message&& message) {
  if (auto* watched = std::get_if<watch_command>(&message))
    watch(std::move(*watched));
  else
    std::get<job>(message)();
}

void watcher::died(const std::string& cause) {
  stream_.device.lose_with_actor(cause);
  if (in_hand_)
    fail_in_hand();
}

void watcher::watch(watch_command watched) {
  in_hand_ = std::move(watched.issued);
  event_ = watched.event;
  status done =
      event_ != nullptr ? stream_.device.driver->events()->wait_for_event(event_) : status{};
  while (done.code == status::in_capture && stream_.has_host_launches())
    done = wait_after_capture();
  if (done)
    return finish_in_hand();
  stream_.device.lose(done);
  fail_in_hand();
}

// The host has begun a capture unannounced, so the event is of no use. Nothing says when a capture
// ends, so this has to poll.
status watcher::wait_after_capture() {
  do
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  while (stream_.is_capturing());
  return stream_.device.driver->wait_for_stream(stream_.facts.native);
}

// Unless the device has really faulted, it is still running the command and needs its memory.
void watcher::fail_in_hand() {
  device_state& device = stream_.device;
  if (event_ != nullptr)
    device.runtime.log.guard("the driver",
                             [&] { (void)device.driver->events()->wait_for_event(event_); });
  in_hand_->result->failure.set(*device.lost.get());
  finish_in_hand();
}

void watcher::finish_in_hand() {
  // What it waited for is done too, but those streams' watchers may not have said so yet, and
  // nobody should see an effect finish before its cause.
  for (const auto [other, number] : in_hand_->waits)
    await(other->finished, number);

  // Another device may have been lost after this command was issued behind it.
  fail_with_inputs(*in_hand_);
  finish(*std::exchange(in_hand_, std::nullopt));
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

std::string title_of(const command& work) {
  const stream_state& stream = *work.result->command.timeline->stream;
  return (work.name.empty() ? "a task" : "the task \"" + work.name + '"') +
         (stream.label.starts_with('"') ? " of the stream " + stream.label : "") + " on " +
         to_string(stream.device.where);
}

void finish(command done) {
  const command_id position = done.result->command;
  const error* why = done.result->failure.get();
  position.timeline->stream->device.runtime.record(event::finished{position},
                                                   why != nullptr ? why->what() : "");
  done = {};
  assert(position.timeline->finished.value() == position.number - 1);
  position.timeline->finished.advance(position.number);
}

} // namespace troupe::detail
