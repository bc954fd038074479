#pragma once

#include "actors/host/actor_host.hpp"
#include "actors/shared/charge.hpp"
#include "actors/shared/device_state.hpp"
#include "actors/sync/lifetime.hpp"
#include "actors/trace/recorder.hpp"
#include "base/log.hpp"
#include "troupe/config.hpp"

#include <atomic>
#include <memory>
#include <stop_token>
#include <string_view>

namespace troupe::detail {

/// What the public handles point to. It lasts until the runtime, its handles and its buffers have
/// gone.
struct runtime_state : std::enable_shared_from_this<runtime_state> {
  explicit runtime_state(config from, caf::actor_system* hosts = nullptr)
      : settings(std::move(from)), actors(std::make_unique<actor_host>(log, hosts)) {}

  /// Whether this is a child of the process that started it.
  [[nodiscard]] bool is_inherited() const noexcept { return born.inherited(); }

  void check_process() const {
    if (is_inherited())
      throw inherited_error();
  }

  void record(const event::any& what, std::string_view text = {}) const noexcept {
    if (recorder)
      recorder->add(what, text);
  }

  /// Each is of a future whose continuation runs on the callback actor.
  template <class T>
  std::shared_ptr<future_state<T>> make_future_state() {
    check_process();
    auto state = std::make_shared<future_state<T>>();
    state->continue_on(continuations);
    return state;
  }

  template <class T>
  std::pair<promise<T>, future<T>> make_promise() {
    const auto state = make_future_state<T>();
    return {promise<T>{state}, future<T>{state}};
  }

  // A buffer holds no reference to this state, which would cost every allocation two contended
  // writes. Instead a shutdown counts the buffers that are left, and the state outlives those.
  // If they could not be counted, it stays for good.

  void add_orphans(std::size_t buffers) noexcept { orphans_ += buffers; }
  void outlive_orphans(bool all_counted) noexcept;
  void orphan_dropped() noexcept { forget_orphans(1); }

  const fork_epoch born;
  const lifetime life;
  const config settings;
  const logger log{settings};
  std::unique_ptr<detail::recorder> recorder; ///< Null if it is off. Set before any actor starts.

  /// The shutdown leaves every live block where it is, and no GPU's driver is called after it.
  flag keeps_live_memory;
  flag process_is_exiting; ///< It implies the above.

  append_only_list<backend> backends;
  append_only_list<device_state> devices;

  std::unique_ptr<actor_host> actors;
  address<directory_message> directory;
  const std::shared_ptr<callbacks> continuations = std::make_shared<callbacks>();
  address<job> planner; ///< Opened for the first memory plan.
  std::stop_source planning_ends;

  flag stopping; ///< The one thread that sets it shuts down, and the others wait for `stopped`.
  future_core stopped;

private:
  /// Keeps the count above zero until every device has added its share.
  static constexpr std::uint64_t still_counting = std::uint64_t{1} << 62;

  void forget_orphans(std::uint64_t count) noexcept;

  std::atomic<std::uint64_t> orphans_{still_counting};
  std::shared_ptr<runtime_state> for_orphans_;
};

} // namespace troupe::detail
