#include "actors/host/actor_host.hpp"

#include "actors/host/private_system.hpp"
#include "actors/protocol/messages.hpp"
#include "troupe/caf/compat.hpp"

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/logger.hpp>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <cstring>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace troupe::detail {

/// What a thread would otherwise inherit from whichever caller happened to start it.
struct thread_setup {
  thread_setup() noexcept {
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    knows_processors = sched_getaffinity(0, sizeof processors, &processors) == 0;
  }

  bool operator==(const thread_setup& other) const noexcept {
    return CPU_EQUAL(&processors, &other.processors) &&
           std::memcmp(&blocked, &other.blocked, sizeof blocked) == 0;
  }

  void apply() const noexcept {
    pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
    if (knows_processors)
      sched_setaffinity(0, sizeof processors, &processors);
  }

  sigset_t blocked{};
  cpu_set_t processors{};
  bool knows_processors = false;
};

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

/// A driver that fails to load leaves an error with its thread. The C library would free that only
/// as the thread ends, which may be after the process has been checked for leaks.
void forget_loader_error() noexcept {
  while (dlerror() != nullptr) { // NOLINT(concurrency-mt-unsafe): each thread has its own.
  }
}

/// The last message that an actor gets.
struct stop {};

/// Carries a move-only message. CAF wants to be able to copy one and to make an empty one, but does
/// so only for a message that has several receivers or leaves the process.
template <class Message>
struct envelope {
  explicit envelope(Message&& from) noexcept : message(std::move(from)) {}
  envelope(envelope&& other) noexcept : message(std::move(other.message)) {
    other.emptied = true;
    note_sent(this);
  }
  envelope(const envelope&) : envelope() {}
  envelope() : message(impossible()) {}

  [[noreturn]] static Message impossible() { std::terminate(); }

  Message message;
  bool emptied = false;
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
class hosted_actor final : public detached_actor<typename handle<Message>::base> {
public:
  hosted_actor(caf::actor_config& settings, const char* name, const logger* log,
               const thread_setup* setup, receiver<Message>* logic, actor_count running)
      : detached_actor<typename handle<Message>::base>(settings), name_(name), log_(*log),
        setup_(setup), offered_(logic), running_(std::move(running)) {}

  [[nodiscard]] const char* name() const override { return name_; }

  typename handle<Message>::behavior_type make_behavior() override {
    if (!logic_) { // This is called again if there is no memory for the behaviour.
      logic_.reset(offered_);
      this_thread_role = thread_role::actor;
      if (setup_ != nullptr)
        setup_->apply();
      pthread_setname_np(pthread_self(), name_);
      supervise([this] { logic_->start(); });
    }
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
          forget_loader_error();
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
      const std::exception_ptr thrown = std::current_exception();
      const std::string cause =
          nofail([&] { return std::string{name_} + " threw: " + describe(thrown); });
      log_.write(log_level::error, cause);
      log_.guard(name_, [&] { nofail([&] { logic_->died(cause); }); });
    }
  }

  const char* name_;
  const logger& log_;
  const thread_setup* setup_;  // Null if the thread has inherited the same.
  receiver<Message>* offered_; // It stays the spawner's if the thread cannot start.
  std::unique_ptr<receiver<Message>> logic_;
  actor_count running_;
};

template <class Handle, class Message>
void post(const Handle& to, Message message) noexcept {
  envelope<Message> sealed{std::move(message)};
  nofail([&] {
    if (sealed.emptied) // CAF 1.x allocates again after it has taken the message.
      abort_for_host_memory();
    compat::send(to, std::move(sealed));
  });
}

template <class Message>
class mailbox final : public receiver<Message> {
public:
  explicit mailbox(timer& delays) noexcept : delays_(delays) {}

  ~mailbox() override {
    if (actor)
      post(actor, stop{});
  }

  void receive(Message&& message) override { post(actor, std::move(message)); }

  void receive_later(Message&& message, std::chrono::nanoseconds delay) override {
    auto send = [weak = actor.address(), message = std::move(message)]() mutable {
      if (const auto alive = caf::actor_cast<handle<Message>>(weak))
        post(alive, std::move(message));
    };
    const auto now = std::chrono::steady_clock::now();
    delays_.run_at(now + std::min(delay, instant::max() - now), nofail_job(std::move(send)));
  }

  handle<Message> actor; ///< Set once it has started.

private:
  timer& delays_;
};

error thread_refused(const char* name, const std::system_error& why) {
  return {errc::out_of_memory, std::string{"cannot start the thread "} + name + ": " + why.what()};
}

} // namespace

actor_host::actor_host(const logger& log, caf::actor_system* hosts) try
    : log_(log), setup_(std::make_unique<thread_setup>()),
      own_(hosts == nullptr ? std::make_unique<private_system>() : nullptr),
      system_(hosts == nullptr ? own_->get() : *hosts) {
} catch (const std::system_error& why) {
  throw thread_refused("troupe-timer", why);
}

actor_host::~actor_host() {
  for (unsigned seen = *running_; seen != 0; seen = *running_)
    running_->wait(seen);
}

template <class Message>
std::unique_ptr<receiver<Message>> actor_host::spawn(const char* name,
                                                     std::unique_ptr<receiver<Message>> logic) {
  auto made = std::make_unique<mailbox<Message>>(timer_);
  std::optional<logger_share_guard> unshared;
  if (own_ || caf::logger::current_logger() == nullptr) // A caller's thread may outlive the system.
    unshared.emplace();
  try {
    made->actor = system_.spawn<hosted_actor<Message>, caf::detached + caf::hidden>(
        name, &log_, thread_setup{} == *setup_ ? nullptr : setup_.get(), logic.get(), running_);
  } catch (const std::system_error& why) {
    throw thread_refused(name, why);
  }
  (void)logic.release(); // The actor's now, and destroyed when it is told to stop.
  ++*running_;
  return made;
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
