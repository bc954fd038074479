#pragma once

#include "actors/host/timer.hpp"
#include "actors/mail/address.hpp"
#include "base/log.hpp"

#include <atomic>
#include <memory>

namespace caf {
class actor_system;
} // namespace caf

namespace troupe::detail {

class private_system;
struct thread_setup;

/// The CAF actor system, behind an interface that keeps CAF's headers out of the other actors.
class actor_host {
public:
  /// In the host's system, which must outlive this, or else in one of its own. Throws as `spawn`
  /// does.
  explicit actor_host(const logger& log, caf::actor_system* hosts = nullptr);

  /// Waits until every actor has stopped.
  ~actor_host();

  /// Starts a typed actor, on a thread of its own, that feeds `logic` with the messages given to
  /// the mailbox returned. Destroying the mailbox stops the actor, which then destroys `logic`.
  /// `Message` is one of the protocols in messages.hpp. Throws `out_of_memory` if the system has no
  /// thread to give. Whichever thread calls, the new one gets the processors and the signal mask of
  /// the thread that made this host.
  template <class Message>
  std::unique_ptr<receiver<Message>> spawn(const char* name,
                                           std::unique_ptr<receiver<Message>> logic);

  /// Runs `work` on a thread that is no actor's, and that exists already. No delayed message is
  /// sent meanwhile. It may destroy this host, and must not throw.
  void run_aside(job work) noexcept { timer_.run_at({}, std::move(work)); }

private:
  const logger& log_;
  std::unique_ptr<const thread_setup> setup_;
  std::unique_ptr<private_system> own_;
  caf::actor_system& system_;
  timer timer_;

  // Raised for each actor that starts. The actor lowers it as it ends, for a shutdown to wait on.
  std::shared_ptr<std::atomic<unsigned>> running_ = std::make_shared<std::atomic<unsigned>>(0);
};

} // namespace troupe::detail
