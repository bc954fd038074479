#include "actors/shared/stream_mail.hpp"

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

void stream_mail::send(command_ptr work) noexcept {
  if (!commands_.push(*work.release()))
    return;
  try {
    start_actor();
  } catch (...) {
    device_.lose(nofail([] { return describe(std::current_exception()); }));
    nofail([this] { install(&stream_mail::make_threadless_actor); });
  }
  tell(commands_queued{});
}

void stream_mail::close() noexcept {
  if (users_.close())
    stop_actor();
}

// Either gate closes only once the stream has issued its last command.
void stream_mail::install(std::unique_ptr<mailbox> (stream_mail::*make)()) {
  if (device_.runtime.is_inherited() || !device_.admit_caller())
    return;
  const auto see_out = [](device_state* device) { device->see_caller_out(); };
  const std::unique_ptr<device_state, decltype(see_out)> admitted{&device_};

  std::unique_ptr<mailbox> made = (this->*make)();
  if (!users_.enter())
    return;
  if (mailbox* none = nullptr; mailbox_.compare_exchange_strong(none, made.get()))
    (void)made.release(); // NOLINT(bugprone-unused-return-value)
  if (users_.leave())
    stop_actor();
}

void stream_mail::tell(stream_message message) noexcept {
  if (mailbox_ == nullptr || device_.runtime.is_inherited() || !users_.enter())
    return;
  mailbox_.load()->receive(std::move(message)); // NOLINT(performance-move-const-arg)
  if (users_.leave())
    stop_actor();
}

void stream_mail::stop_actor() noexcept {
  delete mailbox_.exchange(nullptr);
}

} // namespace troupe::detail
