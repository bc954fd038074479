#include "actors/shared/issuer.hpp"

#include "actors/shared/driver_retry.hpp"
#include "actors/shared/pinning.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cassert>
#include <chrono>
#include <thread>

namespace troupe::detail {

std::string title_of(command_id command, const std::string& name) {
  const stream_state& stream = *command.timeline->stream;
  return (name.empty() ? "a task" : "the task \"" + name + '"') +
         (stream.label.starts_with('"') ? " of the stream " + stream.label : "") + " on " +
         to_string(stream.device.where);
}

issuer::obstacle issuer::obstacle_to(std::uint64_t number,
                                     std::span<const command_id> waits) const noexcept {
  // Where events are shared the device does the waiting, once there is an event to wait for.
  for (const command_id each : waits) {
    timeline& other = *each.timeline;
    progress& counter = other.shares_events_with(stream_.timeline) ? other.issued : other.finished;
    if (!counter.reached(each.number))
      return {&counter, each.number};
  }

  progress& finished = stream_.timeline.finished;
  const std::uint64_t unfinished = number - std::min(number, finished.value());
  std::uint64_t most =
      std::min(event_ring::capacity, stream_.device.driver->traits().max_unfinished);
  // The owner of an adopted stream may be waiting to destroy it, so its last commands must go out.
  if (unfinished > most && stream_.is_leaving_host())
    most = event_ring::capacity;
  if (unfinished <= most)
    return {};
  return {&finished, number - most + most / 4}; // For several commands, to wake less often.
}

void issuer::open_fence(std::uint64_t number) noexcept {
  assert(open_fence_ == 0); // The one before has begun to record, or it would have served.
  open_fence_ = number;
  offer_fence();
}

void issuer::offer_fence() noexcept {
  if (is_due(open_fence_))
    stream_.device.watchers.post(*this);
}

bool issuer::is_due(std::uint64_t fence) const noexcept {
  return fence == next_ && fence <= stream_.issue_limit();
}

/// Null if another thread was first.
command_ptr issuer::claim_fence(std::uint64_t number) noexcept {
  if (!open_fence_.compare_exchange_strong(number, 0))
    return nullptr;
  return stream_.make_fence(number);
}

void issuer::run(lazy_activation& thread) noexcept {
  const std::uint64_t number = open_fence_;
  if (!is_due(number))
    return;
  if (const obstacle first = obstacle_to(number, {}); first.counter != nullptr)
    return first.counter->when(first.number, [this] { offer_fence(); });
  command_ptr fence = claim_fence(number);
  if (fence == nullptr)
    return;
  thread.ensure();
  try {
    sit_out_capture();
    begin(*fence);
    record_event(*fence);
  } catch (...) {
    stream_.device.lose_with_actor(cause_of_throw("a watcher"));
    abandon(*fence);
  }
  if (end_borrowed_turn(std::move(fence)))
    stream_.watched.run(thread);
}

void issuer::take_fence() noexcept {
  const std::uint64_t number = open_fence_;
  if (!is_due(number) || obstacle_to(number, {}).counter != nullptr)
    return;
  command_ptr fence = claim_fence(number);
  if (fence == nullptr)
    return;
  try {
    if (!stream_.is_capturing()) {
      begin(*fence);
      return give_back(std::move(fence));
    }
  } catch (...) {
    stream_.device.lose(cause_of_throw("a fence"));
  }
  stream_.send(std::move(fence));
}

void issuer::retire_if_done() noexcept {
  const std::uint64_t last = next_ - 1;
  if (!stream_.timeline.retire_after(last))
    return;
  if (!stream_.owned && resources.objects.empty() &&
      !stream_.device.driver->traits().events_need_stream)
    stream_.released.advance(stream_.generation());
  stream_.mail->close();
  stream_.watched.then_close(last);
}

// The host may draw a stream into a capture without telling troupe. Whatever was issued meanwhile
// would end up in the host's graph, and no event says when a capture ends, so this has to poll.
bool issuer::sit_out_capture() {
  if (!stream_.has_host_launches() || !stream_.is_capturing())
    return false;
  stream_.device.runtime.log.write(
      log_level::warning, "a stream on " + to_string(stream_.device.where) +
                              " is capturing outside a capture_scope; its commands wait for that");
  while (stream_.is_capturing())
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  return true;
}

// A command that fails or is skipped takes every other step, since later ones rely on its waits.
bool issuer::begin(command& head) {
  assert(head.result->command.number == next_ && stream_.timeline.issued.value() == next_ - 1);
  device_state& device = stream_.device;
  if (const auto& recorder = device.runtime.recorder) {
    recorder->add(event::begun{head.result->command});
    for (const command_id earlier : head.waits)
      recorder->add(event::waits_for{head.result->command, earlier});
  }

  // A fault may be the other device's, so the host waits instead. If it is ours, it shows again.
  for (const auto [other, number] : head.waits)
    if (other->shares_events_with(stream_.timeline) &&
        !other->events.order_after(*device.driver, stream_.facts.native, number))
      await(other->finished, number);

  if (const error* why = device.lost.get()) {
    head.result->failure.set(*why);
  } else if (const auto stop = head.terms ? head.terms->reason_to_stop() : std::nullopt) {
    head.result->expected.set();
    fail_command(*head.result,
                 {*stop, title_of(head.result->command, head.name) + " was skipped: " +
                             (stop == errc::cancelled ? "it was asked to stop"
                                                      : "its deadline had passed")});
  } else if (!fail_with_inputs(head) && (head.pages == nullptr || !fail_unless_pinned(head))) {
    return true;
  }
  device.runtime.log.write(log_level::info, head.result->failure.get()->what());
  return false;
}

void issuer::fail(const task_state& thrower, const std::exception_ptr& thrown) {
  outcome& result = *thrower.work.result;
  if (const error* why = stream_.device.lost.get()) {
    result.failure.set(*why);
  } else {
    if (thrower.saw_stop)
      result.expected.set();
    fail_command(result,
                 {errc::task_failed,
                  title_of(result.command, thrower.work.name) + " failed: " + describe(thrown),
                  thrown});
  }
  stream_.device.runtime.log.write(log_level::info, result.failure.get()->what());
}

void issuer::record_event(command& head) {
  if (!stream_.device.driver->traits().asynchronous)
    return;
  do {
    if (retry_status(stream_.device, [&] { return try_record_event(head); }))
      continue;
    // With no event to hand out, the command must be done before anyone hears that it was issued.
    if (const status drained = wait_for_work(); !drained) {
      stream_.device.lose(drained);
      head.result->failure.set(*stream_.device.lost.get());
      (void)wait_for_work(); // Unless it has really faulted, it is still at work.
    }
  } while (sit_out_capture());
}

status issuer::try_record_event(command& head) {
  const std::uint64_t number = head.result->command.number;
  event_ring& events = stream_.timeline.events;
  head.event = nullptr;
  if (!stream_.is_transient(number))
    return events.record(*stream_.device.driver, stream_.facts.native, number, head.event);
  events.skip(number);
  return {status::unsupported};
}

status issuer::wait_for_work() {
  device_state& device = stream_.device;
  if (!stream_.is_transient(next_))
    return device.driver->wait_for_stream(stream_.facts.native);
  return stream_.facts.transient ? device.driver->wait_for_device()
                                 : device.wait_between_captures();
}

void issuer::abandon(command& head) noexcept {
  head.result->failure.set(*stream_.device.lost.get());
  head.event = nullptr;
  stream_.timeline.events.skip(next_); // First, so that it is no fence for launches after the wait.
  if (stream_.device.driver->traits().asynchronous)
    stream_.device.runtime.log.guard("a stream", [this] { (void)wait_for_work(); });
}

void issuer::pass_on(command_ptr issued) noexcept {
  if (end_turn(std::move(issued)))
    stream_.device.watchers.post(stream_.watched);
}

void issuer::give_back(command_ptr launched) noexcept {
  bool recorded = !stream_.device.driver->traits().asynchronous;
  try {
    recorded = recorded || (try_record_event(*launched) &&
                            !(stream_.has_host_launches() && stream_.is_capturing()));
  } catch (...) {
    stream_.device.lose(cause_of_throw("recording an event"));
  }
  if (!recorded) {
    launched->is_launched = true;
    return stream_.send(std::move(launched));
  }

  // A closure's destructor may run here, and must not wait for the turn that this thread has.
  const thread_role own = std::exchange(this_thread_role, thread_role::actor);
  const bool unwatched = end_borrowed_turn(std::move(launched));
  this_thread_role = own;
  if (unwatched)
    stream_.device.watchers.post(stream_.watched);
}

/// Returns whether the stream needs a watcher.
bool issuer::end_turn(command_ptr issued) noexcept {
  const std::uint64_t number = issued->result->command.number;
  if (issued->pages && issued->result->failure.get() != nullptr)
    report_failed_writes(*issued);
  stream_.timeline.issued.advance(number);
  bool unwatched = false;
  if (stream_.device.driver->traits().asynchronous)
    unwatched = stream_.watched.add(std::move(issued));
  else
    stream_.watched.finish(std::move(issued));
  next_ = number + 1;
  offer_fence();
  return unwatched;
}

bool issuer::end_borrowed_turn(command_ptr issued) noexcept {
  const std::uint64_t number = issued->result->command.number;
  const auto mail = stream_.mail; // The next generation may begin once the turn has ended.
  const bool unwatched = end_turn(std::move(issued));
  if (stream_.timeline.submitted() != number)
    mail->wake();
  retire_if_done();
  return unwatched;
}

device_visit::device_visit(device_state& device) noexcept : device_(device) {
  try {
    const status entered = device.driver->enter(former_);
    entered_ = static_cast<bool>(entered);
    if (!entered)
      device.lose(entered);
  } catch (...) {
    device.lose(cause_of_throw("making the device current"));
  }
}

device_visit::~device_visit() {
  if (entered_)
    device_.driver->leave(former_);
}

std::string cause_of_throw(const char* who) noexcept {
  const std::exception_ptr thrown = std::current_exception();
  return nofail([&] { return std::string{who} + " threw: " + describe(thrown); });
}

} // namespace troupe::detail
