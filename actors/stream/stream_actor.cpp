#include "actors/stream/stream_actor.hpp"

#include "actors/stream/watcher.hpp"
#include "troupe/task.hpp"

#include <cassert>
#include <chrono>
#include <thread>

namespace troupe::detail {

stream_actor::stream_actor(stream_state& stream, std::shared_ptr<address<stream_message>> self)
    : stream_(stream), device_(stream.device), driver_(*stream.device.driver),
      native_(stream.facts.native), self_(std::move(self)), next_(stream.timeline.submitted() + 1) {
}

std::shared_ptr<address<stream_message>> stream_actor::spawn(stream_state& stream) {
  auto self = std::make_shared<address<stream_message>>();
  self->open(stream.device.runtime.actors->spawn<stream_message>(
      "troupe-stream", std::make_unique<stream_actor>(stream, self)));
  return self;
}

void stream_actor::receive(stream_message&& message) {
  if (retired_)
    return;
  std::visit([this](auto& each) { handle(std::move(each)); }, message);

  while (!parked_ && !queue_.empty() && queue_.begin()->first == next_ &&
         can_issue(queue_.begin()->second)) {
    issue(in_hand_.emplace(std::move(queue_.extract(queue_.begin()).mapped())));
  }
  if (last_ && next_ > *last_)
    retire();
}

void stream_actor::died(const std::string& cause) {
  device_.lose_with_actor(cause);
  self_->send(dependency_ready{}); // To go on with the queue, under supervision.
  if (watcher_)
    watcher_->died(cause); // In case it has no thread, and it was what threw.
  if (!in_hand_)
    return;
  in_hand_->result->failure.set(*device_.lost.get());
  stream_.timeline.events.skip(next_); // First, so that it is no fence for launches after the wait.
  if (driver_.traits().asynchronous)
    device_.runtime.log.guard("a stream", [this] { (void)wait_for_work(); });
  pass_on(nullptr);
}

void stream_actor::handle(command submitted) {
  const std::uint64_t number = submitted.result->command.number;
  if (number == next_ && !parked_ && can_issue(submitted))
    issue(in_hand_.emplace(std::move(submitted)));
  else
    nofail([&] { queue_.emplace_hint(queue_.end(), number, std::move(submitted)); });
}

void stream_actor::handle(dependency_ready) {
  parked_ = false;
}

void stream_actor::handle(finish_stream finishing) {
  last_ = finishing.last;
  parked_ = false;
}

bool stream_actor::can_issue(const command& head) {
  if (next_ > stream_.issue_limit())
    return false;
  // Where events are shared the device does the waiting, once there is an event to wait for.
  for (const auto [other, number] : head.waits)
    if (!passed(other->shares_events_with(stream_.timeline) ? other->issued : other->finished,
                number))
      return false;

  // The owner of an adopted stream may be waiting to destroy it, so its last commands must go out.
  const std::uint64_t most = !stream_.owned && (last_ || stream_.is_transient())
                                 ? event_ring::capacity
                                 : std::min(event_ring::capacity, driver_.traits().max_unfinished);
  progress& finished = stream_.timeline.finished;
  if (next_ <= most || finished.reached(next_ - most))
    return true;
  return passed(finished, next_ - most + most / 4); // For several commands, to wake less often.
}

/// Parks the queue until the fence has passed, if it has not.
bool stream_actor::passed(progress& fence, std::uint64_t number) {
  if (fence.reached(number))
    return true;
  parked_ = true;
  fence.when(number, [self = self_] { self->send(dependency_ready{}); });
  return false;
}

// A command that fails or is skipped takes every other step, since later ones rely on its waits.
void stream_actor::issue(command& head) {
  assert(head.result->command.number == next_ && stream_.timeline.issued.value() == next_ - 1);
  if (const auto& recorder = device_.runtime.recorder) {
    recorder->add(event::begun{head.result->command});
    for (const command_id earlier : head.waits)
      recorder->add(event::waits_for{head.result->command, earlier});
  }
  sit_out_capture();
  issue_waits(head);

  run(head);
  if (const error* why = head.result->failure.get())
    device_.runtime.log.write(log_level::info, why->what());

  if (!driver_.traits().asynchronous)
    return pass_on(nullptr);
  native_event event = record_event(head);
  while (sit_out_capture())
    event = record_event(head);
  pass_on(event);
}

void stream_actor::pass_on(native_event event) {
  if (driver_.traits().asynchronous && !watcher_)
    watcher_ = watcher::spawn(stream_);
  command issued = *std::exchange(in_hand_, std::nullopt);
  stream_.timeline.issued.advance(next_++);
  if (watcher_)
    watcher_->receive(watch_command{std::move(issued), event});
  else
    finish(std::move(issued));
}

void stream_actor::issue_waits(const command& head) {
  for (const auto [other, number] : head.waits) {
    if (!other->shares_events_with(stream_.timeline))
      continue;
    // The fault may be the other device's, so the host waits instead. If it is ours, it shows
    // again.
    if (!other->events.order_after(driver_, native_, number))
      await(other->finished, number);
  }
}

void stream_actor::run(command& head) {
  if (const error* why = device_.lost.get()) {
    head.result->failure.set(*why);
  } else if (const auto stop = head.terms ? head.terms->reason_to_stop() : std::nullopt) {
    head.result->expected.set();
    fail_command(*head.result, {*stop, title_of(head) + " was skipped: " +
                                           (stop == errc::cancelled ? "it was asked to stop"
                                                                    : "its deadline had passed")});
  } else if (!fail_with_inputs(head) && head.body) {
    run_body(head);
  }
}

void stream_actor::run_body(command& head) {
  task_state state{stream_, resources_, head};
  task context{state};
  std::exception_ptr thrown;
  running_task = &state;
  try {
    head.body(context);
  } catch (...) {
    thrown = std::current_exception();
  }
  running_task = nullptr;

  // Taken even after a throw, or the next task would get the blame.
  if (const status launched = driver_.take_launch_error(); !launched) {
    const error why = device_.fail(launched, "launching work");
    if (!thrown)
      thrown = std::make_exception_ptr(why);
  }
  state.check_hosts_launches(thrown);
  device_.activate(); // The task may have left another device current.
  if (!thrown)
    return;
  if (const error* why = device_.lost.get()) {
    head.result->failure.set(*why);
    return;
  }
  if (state.saw_stop)
    head.result->expected.set();
  fail_command(*head.result,
               {errc::task_failed, title_of(head) + " failed: " + describe(thrown), thrown});
}

native_event stream_actor::record_event(const command& head) {
  native_event event = nullptr;
  if (stream_.is_transient(next_))
    stream_.timeline.events.skip(next_);
  else if (stream_.timeline.events.record(driver_, native_, next_, event))
    return event;

  // With no event to hand out, the command must be done before anyone hears that it was issued.
  if (const status drained = wait_for_work(); !drained) {
    device_.lose(drained);
    head.result->failure.set(*device_.lost.get());
    (void)wait_for_work(); // Unless it has really faulted, it is still at work.
  }
  return nullptr;
}

status stream_actor::wait_for_work() {
  if (!stream_.is_transient(next_))
    return driver_.wait_for_stream(native_);
  return stream_.facts.transient ? driver_.wait_for_device() : device_.wait_between_captures();
}

/// The host may draw a stream into a capture without telling troupe. Whatever was issued meanwhile
/// would end up in the host's graph, and no event says when a capture ends, so this has to poll.
/// Returns whether there was one.
bool stream_actor::sit_out_capture() {
  if (!stream_.has_host_launches() || !stream_.is_capturing())
    return false;
  device_.runtime.log.write(
      log_level::warning, "a stream on " + to_string(device_.where) +
                              " is capturing outside a capture_scope; its commands wait for that");
  while (stream_.is_capturing())
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  return true;
}

// The watcher passes this on when the last command has finished. Destroying a library's handle
// waits for the whole device, so that is the reaper's work.
void stream_actor::retire() {
  retired_ = true;
  if (!stream_.owned && resources_.objects.empty() && !driver_.traits().events_need_stream)
    stream_.released.advance(stream_.generation());

  auto destroy = [&stream = stream_, held = std::move(resources_)]() mutable {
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
  reap last{nofail_job(std::move(destroy)), nofail_job(report)};
  job hand_over = nofail_job([&reaper = device_.reaper, last = std::move(last)]() mutable {
    reaper.send(std::move(last));
  });
  if (watcher_)
    watcher_->receive(std::move(hand_over));
  else
    hand_over();
  self_->close();
}

} // namespace troupe::detail
