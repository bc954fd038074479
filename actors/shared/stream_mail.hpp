#pragma once

#include "actors/mail/address.hpp"
#include "actors/protocol/to_stream.hpp"
#include "actors/sync/inbox.hpp"

#include <atomic>
#include <memory>

namespace troupe::detail {

/// The way to the actor of one generation of a stream, which starts with its first command. Any
/// thread may call it, even when the stream is long gone.
///
/// Threads that race to start the actor each make one, and the first to fill `mailbox_` wins. Who
/// finds that empty knows that the actor has yet to look at anything, and so needs no waking.
class stream_mail {
public:
  using mailbox = receiver<stream_message>;

  explicit stream_mail(device_state& device) noexcept : device_(device) {}
  stream_mail(const stream_mail&) = delete;
  stream_mail& operator=(const stream_mail&) = delete;
  virtual ~stream_mail() { stop_actor(); }

  /// Starts the actor unless it has started. Throws `out_of_memory` if there is no thread for it.
  void start_actor() {
    if (mailbox_ == nullptr)
      install(&stream_mail::make_actor);
  }

  /// For a command that has its number. If the actor cannot start, the device is lost.
  void send(command_ptr work) noexcept;

  void wake() noexcept { tell(dependency_ready{}); }

  /// The actor handles every message that was accepted, and then stops.
  void close() noexcept;

  /// For the actor. See `inbox::take_or_rest`.
  [[nodiscard]] command* take_or_rest() noexcept { return commands_.take_or_rest(); }

private:
  virtual std::unique_ptr<mailbox> make_actor() = 0;

  /// One that needs no new thread, and has only to fail the commands of a lost device.
  virtual std::unique_ptr<mailbox> make_threadless_actor() { return make_actor(); }

  void install(std::unique_ptr<mailbox> (stream_mail::*make)());
  void tell(stream_message message) noexcept;
  void stop_actor() noexcept;

  device_state& device_;
  gate users_{true}; // Of `mailbox_`.
  std::atomic<mailbox*> mailbox_{nullptr};
  inbox<command> commands_;
};

} // namespace troupe::detail
