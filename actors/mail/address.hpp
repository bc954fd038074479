#pragma once

#include "actors/sync/gate.hpp"
#include "actors/sync/this_thread.hpp"
#include "troupe/detail/callable.hpp"

#include <cassert>
#include <chrono>
#include <memory>
#include <string>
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

  /// Runs on the actor's thread when one of the above has thrown. The actor's state is in doubt, so
  /// from now on it only has to fail its work: what it had in hand, and whatever else arrives.
  virtual void died(const std::string& /*cause*/) {}

  /// For a mailbox, which has a timer.
  virtual void receive_later(Message&& message, std::chrono::nanoseconds /*delay*/) {
    receive(std::move(message));
  }
};

/// Where an actor's messages go. Any thread may send at any time, even when the actor is long gone.
template <class Message>
class address {
public:
  /// @pre It was never open, and no other thread can reach it yet.
  void open(std::unique_ptr<receiver<Message>> mailbox) noexcept {
    assert(mailbox_ == nullptr);
    mailbox_ = std::move(mailbox);
    senders_.open();
  }

  /// Returns false, and leaves `message` alone, once the address has closed, and in a child of
  /// `fork`. A delayed message is lost if the actor stops first.
  bool send(Message&& message, std::chrono::nanoseconds delay = {}) noexcept {
    if (is_inherited() || !senders_.enter())
      return false;
    if (delay.count() > 0)
      mailbox_->receive_later(std::move(message), delay);
    else
      mailbox_->receive(std::move(message));
    if (senders_.leave())
      stop_actor();
    return true;
  }

  [[nodiscard]] bool is_inherited() const noexcept { return born_.inherited(); }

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

  fork_epoch born_;
  gate senders_{false};
  std::unique_ptr<receiver<Message>> mailbox_;
};

/// The actor that runs continuations.
class callbacks : public address<job> {};

} // namespace troupe::detail
