#include "runtime/commands/inline_task.hpp"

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

/// The stream's actor would wait for the end of such a capture, and this thread for the actor.
void refuse_unannounced_capture(stream_state& stream) {
  if (captures_unannounced(stream))
    throw error{errc::invalid_argument,
                "a stream on " + to_string(stream.device.where) +
                    " is capturing outside a capture_scope; open one before the capture begins"};
}

} // namespace

struct inline_task::loan {
  task_state* state = nullptr;
  std::exception_ptr thrown;
  future_core resources;
  future_core returned;
};

inline_task::inline_task(stream_state& stream, std::span<const access> accesses,
                         command_options options)
    : here_(device_to_wait_for(stream)), loan_(std::make_shared<loan>()) {
  refuse_unannounced_capture(stream);
  const auto lend = [shared = loan_](task& own) {
    shared->state = &handle_access::state_of(own);
    shared->resources.succeed();
    shared->returned.await_answer();
    if (shared->thrown)
      std::rethrow_exception(shared->thrown);
  };
  position_ = submit(stream, lend, accesses, options);

  const auto& result = handle_access::outcome_of(position_);
  stream.timeline.issued.when(result->command.number, [shared = loan_, result] {
    if (const error* skipped = result->failure.get()) {
      note_read(*result);
      shared->resources.fail(*skipped);
    }
  });
  loan_->resources.await_answer();
  if (const error* why = loan_->resources.failure())
    throw *why;
  running_task = loan_->state;
}

inline_task::~inline_task() {
  running_task = nullptr;
  loan_->returned.succeed();
}

task_state& inline_task::state() const noexcept {
  return *loan_->state;
}

void inline_task::run(task_body body) {
  device_state& device = state().stream.device;
  const int hosts_error = device.driver->peek_launch_error();
  try {
    task own{state()};
    state().work.inline_bodies.emplace_back(std::move(body))(own);
  } catch (...) {
    loan_->thrown = std::current_exception();
  }

  // Taken even after a throw, or the host's next launch would get the blame.
  const bool error_is_the_hosts =
      hosts_error != 0 && device.driver->peek_launch_error() == hosts_error;
  const status launched = error_is_the_hosts ? status{} : device.driver->take_launch_error();
  if (!launched && !loan_->thrown)
    loan_->thrown = std::make_exception_ptr(device.fail(launched, "launching work"));
  state().check_hosts_launches(loan_->thrown);
  if (!loan_->thrown)
    return;
  state().work.result->expected.set();
  std::rethrow_exception(loan_->thrown);
}

} // namespace troupe::detail
