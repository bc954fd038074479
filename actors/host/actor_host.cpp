#include "actors/host/actor_host.hpp"

#include "actors/protocol/messages.hpp"
#include "troupe/caf/compat.hpp"

#include <caf/allowed_unsafe_message_type.hpp>

#include <pthread.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace troupe::detail {
namespace {

// A packaged CAF is not built for ThreadSanitizer, so these two tell it what a mailbox orders.
void note_sent([[maybe_unused]] void* envelope) noexcept {
#ifdef __SANITIZE_THREAD__
  __tsan_release(envelope);
#endif
}

void note_received([[maybe_unused]] void* envelope) noexcept {
#ifdef __SANITIZE_THREAD__
  __tsan_acquire(envelope);
#endif
}

/// The last message that an actor gets.
struct stop {};

/// Carries a move-only message. CAF wants to be able to copy one and to make an empty one, but does
/// so only for a message that has several receivers or leaves the process.
template <class Message>
struct envelope {
  explicit envelope(Message&& from) noexcept : message(std::move(from)) {}
  envelope(envelope&& other) noexcept : message(std::move(other.message)) { note_sent(this); }
  envelope(const envelope&) : envelope() {}
  envelope() : message(impossible()) {}

  [[noreturn]] static Message impossible() { std::terminate(); }

  Message message;
};

} // namespace
} // namespace troupe::detail

template <class Message>
struct caf::allowed_unsafe_message_type<troupe::detail::envelope<Message>> : std::true_type {};

// CAF gives each type a name, which 0.17 never reads.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-const-variable"
CAF_BEGIN_TYPE_ID_BLOCK(troupe_envelopes, 9100)
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::stop>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::job>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::directory_message>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::device_message>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::reaper_message>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::stream_message>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::watcher_message>))
CAF_ADD_TYPE_ID(troupe_envelopes, (troupe::detail::envelope<troupe::detail::release_message>))
CAF_END_TYPE_ID_BLOCK(troupe_envelopes)
#pragma GCC diagnostic pop

namespace troupe::detail {
namespace {

// As the library loads, since no actor system may be running meanwhile.
[[maybe_unused]] const bool types_added = compat::add_to_process<caf::id_block::troupe_envelopes>();

using actor_count = std::shared_ptr<std::atomic<unsigned>>;

template <class Message>
using handle = caf::typed_actor<compat::replies<envelope<Message>, void>,
                                compat::replies<envelope<stop>, void>>;

template <class Message>
class hosted_actor final : public compat::finishing_actor<typename handle<Message>::base> {
public:
  hosted_actor(caf::actor_config& settings, const char* name, const logger* log,
               receiver<Message>* logic, actor_count running)
      : hosted_actor::finishing_actor(settings), name_(name), log_(*log), offered_(logic),
        running_(std::move(running)) {}

  [[nodiscard]] const char* name() const override { return name_; }

  typename handle<Message>::behavior_type make_behavior() override {
    logic_.reset(offered_);
    this_thread_role = thread_role::actor;
    pthread_setname_np(pthread_self(), name_);
    supervise([this] { logic_->start(); });
    return {
        [this](envelope<Message>& arrived) {
          note_received(&arrived);
          supervise([&] {
            Message message = std::move(arrived.message); // So that it is destroyed here.
            logic_->receive(std::move(message));
          });
        },
        [this](envelope<stop>& arrived) {
          note_received(&arrived);
          logic_.reset();
          this->finish();
        },
    };
  }

private:
  void finished() noexcept override {
    if (--*running_ == 0)
      running_->notify_all();
  }

  /// CAF would end an actor whose handler throws, and leave its mail unanswered.
  template <class Step>
  void supervise(Step step) noexcept {
    try {
      step();
    } catch (...) {
      const std::string cause =
          std::string{name_} + " threw: " + describe(std::current_exception());
      log_.write(log_level::error, cause);
      log_.guard(name_, [&] { logic_->died(cause); });
    }
  }

  const char* name_;
  const logger& log_;
  receiver<Message>* offered_; // It stays the spawner's if the thread cannot start.
  std::unique_ptr<receiver<Message>> logic_;
  actor_count running_;
};

template <class Message>
class mailbox final : public receiver<Message> {
public:
  explicit mailbox(handle<Message> actor) noexcept : actor_(std::move(actor)) {}

  ~mailbox() override { compat::send(actor_, envelope<stop>{stop{}}); }

  void receive(Message&& message) override {
    compat::send(actor_, envelope<Message>{std::move(message)});
  }

  void receive_later(Message&& message, std::chrono::nanoseconds delay) override {
    compat::send_later(actor_, delay, envelope<Message>{std::move(message)});
  }

private:
  handle<Message> actor_;
};

/// Every actor is detached, so the scheduler only has to stay asleep, which work stealing does not.
struct idle_scheduler : caf::actor_system_config {
  idle_scheduler() {
    compat::set(*this, "scheduler.policy", compat::name("sharing"));
    compat::set(*this, "scheduler.max-threads", 1);
  }
};

} // namespace

struct actor_host::own_system {
  own_system() { leave_no_share_on_this_thread(); }

  /// CAF leaves a share of its logger with each thread that starts a system or spawns an actor, and
  /// the system's destructor waits for every share. Without this, only that thread could end it.
  static void leave_no_share_on_this_thread() { compat::drop_this_threads_logger(); }

  idle_scheduler settings;
  caf::actor_system actors{settings};
};

actor_host::actor_host(const logger& log, caf::actor_system* hosts)
    : log_(log), own_(hosts == nullptr ? std::make_unique<own_system>() : nullptr),
      system_(hosts == nullptr ? own_->actors : *hosts) {}

actor_host::~actor_host() {
  for (unsigned seen = *running_; seen != 0; seen = *running_)
    running_->wait(seen);
}

template <class Message>
std::unique_ptr<receiver<Message>> actor_host::spawn(const char* name,
                                                     std::unique_ptr<receiver<Message>> logic) {
  try {
    auto actor = system_.spawn<hosted_actor<Message>, caf::detached + caf::hidden>(
        name, &log_, logic.get(), running_);
    (void)logic.release(); // The actor's now, and destroyed when it is told to stop.
    ++*running_;
    if (own_)
      own_system::leave_no_share_on_this_thread();
    return std::make_unique<mailbox<Message>>(std::move(actor));
  } catch (const std::system_error& refused) {
    if (own_)
      own_system::leave_no_share_on_this_thread();
    compat::forget_failed_spawn(system_);
    throw error{errc::out_of_memory,
                std::string{"cannot start the thread "} + name + ": " + refused.what()};
  }
}

template <class Message>
using owned = std::unique_ptr<receiver<Message>>;

template owned<job> actor_host::spawn(const char*, owned<job>);
template owned<directory_message> actor_host::spawn(const char*, owned<directory_message>);
template owned<device_message> actor_host::spawn(const char*, owned<device_message>);
template owned<reaper_message> actor_host::spawn(const char*, owned<reaper_message>);
template owned<stream_message> actor_host::spawn(const char*, owned<stream_message>);
template owned<watcher_message> actor_host::spawn(const char*, owned<watcher_message>);
template owned<release_message> actor_host::spawn(const char*, owned<release_message>);

} // namespace troupe::detail
