#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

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
    word_.store(1, std::memory_order_release);
  }

  /// Returns false, and leaves `message` alone, once the address has closed.
  bool send(Message&& message) noexcept {
    std::uint64_t word = word_.load(std::memory_order_relaxed);
    do {
      if ((word & closed) != 0)
        return false;
    } while (!word_.compare_exchange_weak(word, word + 1, std::memory_order_acquire));
    mailbox_->receive(std::move(message));
    leave();
    return true;
  }

  /// The actor handles every message that was accepted, and then stops.
  void close() noexcept {
    if ((word_.fetch_or(closed) & closed) == 0)
      leave();
  }

private:
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;

  void leave() noexcept {
    if (word_.fetch_sub(1, std::memory_order_acq_rel) == (closed | 1)) {
      // Moved out first: once the actor has stopped, this address may be destroyed.
      const auto last = std::move(mailbox_);
    }
  }

  /// The senders that are inside `send`, plus one while the address is open.
  std::atomic<std::uint64_t> word_{closed};
  std::unique_ptr<receiver<Message>> mailbox_;
};

} // namespace troupe::detail
