#pragma once

// The actor system of a runtime that was given none, and the base of the actors in any system.
//
// CAF 0.17 crashes or hangs if a thread or an allocation fails while it starts or ends a system, or
// while it starts an actor. What is here keeps it clear of that.

#include "actors/sync/append_only_list.hpp"
#include "actors/sync/flag.hpp"
#include "actors/sync/nofail.hpp"
#include "troupe/caf/compat.hpp"

#if TROUPE_CAF_MAJOR < 1
#include <caf/detail/private_thread.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/thread_hook.hpp>
#endif

#include <optional>

namespace troupe::detail {

/// CAF leaves a share of its logger with each thread that starts a system or spawns an actor. The
/// last share writes to the system, whose destructor waits for it.
struct logger_share_guard {
  logger_share_guard() = default;
  logger_share_guard(const logger_share_guard&) = delete;
  logger_share_guard& operator=(const logger_share_guard&) = delete;
  ~logger_share_guard() { compat::drop_this_threads_logger(); }
};

#if TROUPE_CAF_MAJOR >= 1

class private_system {
public:
  /// Every actor is detached, so the scheduler only has to stay asleep, which work stealing does
  /// not.
  private_system() {
    compat::set(settings_, "scheduler.policy", compat::name("sharing"));
    compat::set(settings_, "scheduler.max-threads", 1);
    const logger_share_guard unshared;
    actors_.emplace(settings_);
  }

  caf::actor_system& get() noexcept { return *actors_; }

private:
  caf::actor_system_config settings_;
  std::optional<caf::actor_system> actors_;
};

template <class Base>
using detached_actor = compat::finishing_actor<Base>;

#else

/// Every actor of troupe's has its own thread and sets no timeout, so this needs no thread at all.
class threadless_scheduler final : public caf::scheduler::abstract_coordinator {
public:
  using abstract_coordinator::abstract_coordinator;

  /// If the system could not be made, its own two actors must go while they still have a clock.
  ~threadless_scheduler() override {
    system().registry().erase(caf::atom("SpawnServ"));
    system().registry().erase(caf::atom("ConfigServ"));
  }

  void start() override {}
  void stop() override {}
  void enqueue(caf::resumable* unused) override { cleanup_and_release(unused); }
  caf::actor_clock& clock() noexcept override { return unused_clock_; }

private:
  caf::detail::simple_actor_clock unused_clock_;
};

/// Makes the logger's entry for an actor's thread, which CAF would make where nothing may throw.
class logger_entry_hook final : public caf::thread_hook {
public:
  void init(caf::actor_system& actors) override { log_ = &actors.logger(); }
  void thread_started() override {
    nofail([this] { log_->thread_local_aid(0); });
  }
  void thread_terminates() override {}

private:
  caf::logger* log_ = nullptr;
};

/// The loan of a system that no other runtime is using. A system's destructor allocates, and an
/// idle one has no thread, so each is kept for the next runtime.
class private_system {
public:
  private_system() : slot_(borrow()) {}
  private_system(const private_system&) = delete;
  private_system& operator=(const private_system&) = delete;

  ~private_system() {
    get().await_detached_threads();
    slot_.in_use.clear();
  }

  caf::actor_system& get() noexcept { return *slot_.actors; }

private:
  struct slot {
    slot() {
      in_use.set();
      settings.module_factories.emplace_back(
          [](caf::actor_system& made) { return new threadless_scheduler{made}; });
      settings.add_thread_hook<logger_entry_hook>();
      const logger_share_guard unshared;
      actors.emplace(settings);
    }

    flag in_use;
    caf::actor_system_config settings;
    std::optional<caf::actor_system> actors;
  };

  static slot& borrow() {
    static auto* const slots = new append_only_list<slot>;
    if (slot* idle = slots->find([](slot& each) { return each.in_use.set(); }))
      return *idle;
    const auto made = std::make_shared<slot>();
    return nofail([&]() -> slot& { return slots->add(made); });
  }

  slot& slot_;
};

template <class Base>
class detached_actor : public compat::finishing_actor<Base> {
public:
  /// CAF counts a thread, and gives it a share of the actor, before it tries to start it.
  void launch(caf::execution_unit* unit, bool lazy, bool hidden) override {
    try {
      Base::launch(unit, lazy, hidden);
    } catch (...) {
      if (this->private_thread_ != nullptr) {
        delete std::exchange(this->private_thread_, nullptr);
        this->system().dec_detached_threads();
        intrusive_ptr_release(this->ctrl());
      }
      this->unsetf(caf::abstract_actor::is_detached_flag);
      throw;
    }
  }

  /// CAF would end an actor that fails here, and leave its mail unanswered.
  void initialize() override {
    nofail([this] { Base::initialize(); });
  }

protected:
  using compat::finishing_actor<Base>::finishing_actor;
};

#endif

} // namespace troupe::detail
