#pragma once

#include "actors/protocol/messages.hpp"
#include "actors/shared/graph_pool_state.hpp"
#include "actors/shared/lent_memory.hpp"
#include "actors/shared/memory_account.hpp"
#include "actors/shared/region_state.hpp"
#include "actors/shared/stream_state.hpp"
#include "actors/sync/flag.hpp"
#include "actors/sync/gate.hpp"

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

namespace troupe::detail {

/// What all threads may know of an open device. It lasts as long as the runtime's state.
struct device_state {
  device_state(runtime_state& runtime, place where, std::unique_ptr<detail::driver> driver);

  memory_account& account(memory_kind kind) noexcept {
    return kind == memory_kind::pinned ? pinned_memory : main_memory;
  }

  [[nodiscard]] place place_of(memory_kind kind) const noexcept {
    return {where.kind, where.index, kind == memory_kind::pinned};
  }

  /// Makes the device current on this thread. If that fails, the device is lost.
  void activate();

  /// The error for a driver call that failed while troupe was `doing` something. A fault marks the
  /// device as lost, and the error is then the first fault's.
  error fail(const status& result, std::string_view doing);

  /// Nobody waits for the answer to a call that gives `what` back, so a failure is logged.
  void gave_back(const status& result, std::string_view what);

  /// A caller's thread that touches pinned memory or calls the driver does so between these two, so
  /// that a shutdown waits for it. The first fails once that has begun.
  [[nodiscard]] bool admit_caller() noexcept { return callers.enter(); }
  void see_caller_out() noexcept {
    if (callers.leave())
      callers_left.succeed();
  }

  /// Marks the device as lost, because troupe can no longer tell what it is doing.
  void lose(const status& result);
  void lose(const std::string& cause);

  /// For an actor that calls the driver and has died, perhaps before it had chosen the device.
  void lose_with_actor(const std::string& cause);

  /// Blocks until all the device's work so far has finished, on streams that troupe has never seen
  /// too. The reaper does it, so that it spoils no capture.
  status wait_between_captures();

  /// Whether a call that waits for the device might wait for queued work, the host's too.
  [[nodiscard]] bool may_be_busy() const noexcept;

  void tell_pager(pager_message message) noexcept { actor.send(std::move(message)); }

  /// Numbers a request that can be withdrawn.
  std::uint64_t next_request_number() noexcept { return requests_.add(1); }

  /// The default stream counts as one of its handles, which passes to whoever takes it out. A
  /// thread that only reads it has no handle, so the stream may close; its record and heaps stay.
  [[nodiscard]] stream_state* default_stream() const noexcept { return default_stream_; }
  stream_state* replace_default_stream(stream_state* next) noexcept {
    return default_stream_.exchange(next);
  }

  /// Makes it the default stream unless there is one, and returns the one that there now is.
  stream_state& offer_default_stream(stream_state& opened) noexcept {
    stream_state* present = nullptr;
    return default_stream_.compare_exchange_strong(present, &opened) ? opened : *present;
  }

  /// Takes `share(what the streams have)` more of the fast memory in one step, and returns that.
  template <class Fn>
  std::size_t claim_fast_bytes(Fn share) noexcept {
    for (std::size_t taken = fast_bytes_;;)
      if (const std::size_t own = share(taken);
          fast_bytes_.compare_exchange_weak(taken, taken + own))
        return own;
  }
  void return_fast_bytes(std::size_t bytes) noexcept { fast_bytes_ -= bytes; }
  [[nodiscard]] std::size_t fast_bytes() const noexcept { return fast_bytes_; }

  /// Whether the device actor has answered a `share_memory` for that peer. Asking again is
  /// harmless.
  [[nodiscard]] bool was_offered_to(int peer) const noexcept {
    return (peers_ & bit_of(peer)) != 0;
  }
  void note_offered_to(int peer) noexcept { peers_ |= bit_of(peer); }

  /// Counts the captures that the host has announced, so that no caller waits for work that cannot
  /// be issued until they end. The second returns false if there is none.
  void host_capture_began() noexcept { ++host_captures_; }
  [[nodiscard]] bool host_capture_ended() noexcept;
  [[nodiscard]] bool host_is_capturing() const noexcept { return host_captures_ != 0; }

  // The directory and the device actor set these before `is_open`, and they never change.

  runtime_state& runtime;
  const place where;
  const std::unique_ptr<detail::driver> driver;
  bool virtual_memory = false;
  std::size_t max_staged_bytes = 0; ///< Of each stream.
  std::size_t max_saved_bytes = 0;  ///< In pinned memory.
  shared_heap* pinned_heap = nullptr;

  address<device_message> actor;
  address<release_message> release;
  address<reaper_message> reaper;
  watcher_pool watchers{*this};

  // Each of these is safe for any thread.

  memory_account main_memory;
  memory_account pinned_memory;
  paging_account paging;
  return_list dropped; ///< Blocks on their way to the release actor.
  append_only_list<graph_pool_state> graph_pools;
  append_only_list<stream_state> streams;

  figure<std::size_t> retry_trims; ///< Those of a `driver_retry` that have yet to be answered.
  gate callers{true};
  future_core callers_left;
  gate stream_callers{true}; ///< Those that use a native stream, which a shutdown destroys sooner.
  future_core stream_callers_left;
  tenant_tag tenants; ///< Those that have had a budget on it.
  first_error lost;
  flag is_open;       ///< Its actors have started.
  flag memory_closed; ///< A shutdown has given its memory back, but for `loans`.
  lent_memory loans{*this};

private:
  static std::uint64_t bit_of(int peer) noexcept {
    return peer < 64 ? std::uint64_t{1} << peer : 0;
  }

  figure<std::uint64_t> requests_;
  std::atomic<stream_state*> default_stream_{nullptr};
  std::atomic<std::size_t> fast_bytes_{0};
  std::atomic<std::uint64_t> peers_{0};
  std::atomic<std::size_t> host_captures_{0};
};

} // namespace troupe::detail
