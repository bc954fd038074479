#include "runtime/commands/inline_task.hpp"

#include "actors/shared/pinning.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"

namespace troupe::detail {
namespace {

device_state& device_to_wait_for(stream_state& stream) {
  if (must_not_wait())
    throw error{errc::would_block,
                "a task or a continuation must not wait for its turn on a stream, which could be "
                "queued behind it; use submit"};
  return stream.device;
}

/// The command would wait for the end of such a capture, which this thread may be making.
void refuse_unannounced_capture(stream_state& stream) {
  if (captures_unannounced(stream))
    throw error{errc::invalid_argument,
                "a stream on " + to_string(stream.device.where) +
                    " is capturing outside a capture_scope; open one before the capture begins"};
}

bool may_borrow(const stream_state& stream, std::uint64_t number) noexcept {
  return stream.device.runtime.settings.shortcut && stream.issuer.next() == number &&
         number <= stream.issue_limit();
}

} // namespace

inline_task::inline_task(stream_state& stream, std::span<const access> accesses,
                         command_options options)
    : here_(device_to_wait_for(stream)), stream_(stream), runs_hosts_code_(options.captures) {
  refuse_unannounced_capture(stream);
  work_ = prepare_command(stream, {}, accesses, options);

  // Before it has a number, so that this thread never has two streams' turns.
  for (const command_id earlier : work_->waits)
    if (stream_state& other = *earlier.timeline->stream;
        &other.device == &stream.device && other.issuer.next() == earlier.number)
      other.issuer.take_fence();
  stream.issuer.take_fence();
  if (!may_borrow(stream, stream.timeline.submitted() + 1))
    stream.mail->start_actor();
  number_command(stream, *work_, accesses, options);

  const bool waited = wait_for_turn();
  try {
    if (waited)
      stream.issuer.sit_out_capture();
    if (stream.issuer.begin(*work_)) {
      running_task = &state_.emplace(task_state{stream, stream.issuer.resources, *work_});
      return;
    }
  } catch (...) {
    lose_device();
  }
  const std::shared_ptr<const outcome> skipped = work_->result;
  note_read(*skipped);
  stream.issuer.give_back(std::move(work_));
  throw *skipped->failure.get();
}

inline_task::~inline_task() {
  running_task = nullptr;
  try {
    if (thrown_)
      stream_.issuer.fail(*state_, thrown_);
  } catch (...) {
    lose_device();
  }
  state_.reset();
  std::optional<device_visit> again; // The host's code may have left another device current.
  if (runs_hosts_code_)
    again.emplace(stream_.device);
  stream_.issuer.give_back(std::move(work_));
}

/// Returns whether it had to wait.
bool inline_task::wait_for_turn() noexcept {
  const std::uint64_t number = work_->result->command.number;
  if (!may_borrow(stream_, number)) {
    const auto turn = nofail([] { return std::make_shared<future_core>(); });
    work_->lend = nofail_job([turn] { turn->succeed(); });
    command* const own = work_.get();
    stream_.send(std::move(work_));
    turn->await_answer();
    work_.reset(own);
    return true;
  }
  for (bool waited = false;; waited = true) {
    const issuer::obstacle first = stream_.issuer.obstacle_to(number, work_->waits);
    const future_core* paging = first.counter == nullptr ? pin_pages(*work_) : nullptr;
    if (first.counter == nullptr && paging == nullptr)
      return waited;
    stream_.parked.set(number);
    paging != nullptr ? paging->await_answer() : await(*first.counter, first.number);
    stream_.parked.set(0);
  }
}

/// As when the stream's actor throws.
void inline_task::lose_device() noexcept {
  stream_.device.lose(cause_of_throw("issuing a command"));
  work_->result->failure.set(*stream_.device.lost.get());
}

mark inline_task::position() const noexcept {
  return handle_access::make_mark(stream_.device.runtime, work_->result);
}

void inline_task::run(task_body body) {
  device_state& device = stream_.device;
  runs_hosts_code_ = true;
  const int hosts_error = device.driver->peek_launch_error();
  try {
    task own{state()};
    work_->inline_bodies.emplace_back(std::move(body))(own);
  } catch (...) {
    thrown_ = std::current_exception();
  }

  // Taken even after a throw, or the host's next launch would get the blame.
  const bool error_is_the_hosts =
      hosts_error != 0 && device.driver->peek_launch_error() == hosts_error;
  const status launched = error_is_the_hosts ? status{} : device.driver->take_launch_error();
  if (!launched && !thrown_)
    thrown_ = std::make_exception_ptr(device.fail(launched, "launching work"));
  state().check_hosts_launches(thrown_);
  if (!thrown_)
    return;
  work_->result->expected.set();
  std::rethrow_exception(thrown_);
}

} // namespace troupe::detail
