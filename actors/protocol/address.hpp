#pragma once

#include "actors/protocol/turnstile.hpp"

#include <memory>
#include <utility>

namespace troupe::detail {

/// Whatever takes messages one at a time: an actor's logic, or the mailbox in front of it.
template <class Message>
class receiver {
public:
  virtual ~receiver() = default;

  /// Runs on the actor's thread before the first message.
  virtual void start() {}

  virtual void receive(Message&& message) = 0;
};

/// Where an actor's messages go. Any thread may send at any time, even when the actor is long gone.
template <class Message>
class address {
public:
  /// @pre It was never open, and no other thread can reach it yet.
  void open(std::unique_ptr<receiver<Message>> mailbox) noexcept {
    mailbox_ = std::move(mailbox);
    senders_.open();
  }

  /// Returns false, and leaves `message` alone, once the address has closed.
  bool send(Message&& message) noexcept {
    if (!senders_.enter())
      return false;
    mailbox_->receive(std::move(message));
    if (senders_.leave())
      stop_actor();
    return true;
  }

  /// The actor handles every message that was accepted, and then stops.
  void close() noexcept {
    if (senders_.close())
      stop_actor();
  }

private:
  void stop_actor() noexcept {
    // Moved out first: once the actor has stopped, this address may be destroyed.
    const auto last = std::move(mailbox_);
  }

  turnstile senders_{false};
  std::unique_ptr<receiver<Message>> mailbox_;
};

} // namespace troupe::detail
