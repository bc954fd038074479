#pragma once

#include "actors/order/timeline.hpp"
#include "actors/shared/fast_slot.hpp"
#include "actors/shared/issuer.hpp"
#include "actors/shared/shared_heap.hpp"
#include "actors/shared/stream_mail.hpp"
#include "actors/shared/unread_failures.hpp"
#include "actors/shared/watch_list.hpp"
#include "actors/sync/figure.hpp"

#include <atomic>
#include <memory>
#include <string>

namespace troupe::detail {

/// What all threads may know of a stream. The record lasts as long as the runtime's state, and
/// serves one stream after another; each is a new generation.
struct stream_state {
  stream_state(device_state& device, std::size_t index);

  // The device actor sets these before it calls `open`, and they are fixed for the generation.

  device_state& device;
  const std::size_t index; ///< Among the device's records.
  detail::timeline timeline;
  shared_heap* buffers = nullptr;
  shared_heap* scratch = nullptr; ///< For temporaries, and for memory that is freed by pointer.
  std::shared_ptr<stream_mail> mail;
  stream_facts facts;
  bool owned = true; ///< Whether troupe made the native stream, and so destroys it.
  std::string label;
  bool holds_older_buffers = false; ///< Whether earlier generations left live buffers in its heaps.

  // Handles. One word has the generation and the count, so `retain` can never revive a stream that
  // has closed, or count towards its successor. A handle keeps the fields above as they are.

  /// Begins a generation with one handle. For the device actor.
  void open(std::shared_ptr<stream_mail> new_mail, bool paused) noexcept;

  [[nodiscard]] std::uint32_t generation() const noexcept { return timeline.generation(); }
  [[nodiscard]] std::size_t handle_count() const noexcept { return handles_ & count_mask; }

  /// Counts another handle, unless that generation has closed.
  bool retain(std::uint32_t wanted_generation) noexcept;

  /// Closes the stream with its last handle. If none but loans is left, returns the last command
  /// that needs the native stream. Otherwise zero.
  std::uint64_t release() noexcept;

  // An exported tensor counts as a handle, but does not bind the stream's owner. While only such
  // loans are left, the stream is transient: new commands leave the native stream alone.

  /// @pre The caller has a handle.
  void retain_for_loan() noexcept;
  void release_loan() noexcept;
  [[nodiscard]] std::size_t loan_count() const noexcept { return loans_; }
  [[nodiscard]] bool is_transient(std::uint64_t number = UINT64_MAX) const noexcept {
    return facts.transient || (!owned && number > transient_after_);
  }
  void note_adopted_again() noexcept { transient_after_ = UINT64_MAX; }

  /// Whether it is adopted, and its owner holds no handle any more. For any thread.
  [[nodiscard]] bool is_leaving_host() const noexcept {
    return adopted_ && (timeline.is_closed() || transient_after_ != UINT64_MAX);
  }

  /// Refuses new commands, and lets go of the stream once the rest are issued. Returns the last.
  std::uint64_t close() noexcept;

  /// Whether the host is capturing on it, as far as may be asked. @pre The device is current.
  [[nodiscard]] bool is_capturing() const;

  /// `facts.native`, for a thread that has no handle. It may be a later generation's.
  [[nodiscard]] native_stream current_native() const noexcept { return native_; }

  // The host's own launches, which have no numbers. Whoever is about to launch says so first. From
  // then until the stream closes, whatever must follow its work takes a fence.

  void note_host_launches() noexcept {
    if (!host_launches_) // A store would take its cache line from the stream's actor each time.
      host_launches_ = true;
  }
  [[nodiscard]] bool has_host_launches() const noexcept { return host_launches_; }

  /// The number of a command that finishes after all that the host has launched on the stream so
  /// far. It submits an empty one unless some other will do. For any thread, even with no handle.
  /// It never waits, and makes no driver call.
  std::uint64_t fence() noexcept;

  /// Gives the number that `fence` would, and submits nothing. Whoever later takes a fence, or
  /// closes the stream, makes that number good, so nobody may wait for it without taking one.
  std::uint64_t owe_fence() noexcept;

  /// The same for a program that cannot wait for memory when it needs it. The device actor takes
  /// the fence a little later, so that the memory becomes idle by itself.
  std::uint64_t owe_fence_briefly() noexcept;
  void pay_due_fence() noexcept {
    fence_due_ = false;
    pay_owed_fence();
  }

  /// Takes the fence if `number` is only owed, and gives the command to wait for. That is an
  /// earlier one if a shutdown has closed the stream meanwhile.
  std::uint64_t make_good(std::uint64_t number) noexcept;

  /// Takes a fence if one is owed.
  void pay_owed_fence() noexcept {
    if (owed_fence_.get() > timeline.submitted())
      fence();
  }

  /// The empty command for a fence that has its ticket.
  command_ptr make_fence(std::uint64_t number) noexcept;

  /// The command to wait for to see the stream's work so far finished.
  command_id work_so_far() noexcept;

  /// Numbers a command that is not a fence, which must then be sent or issued. Returns false if the
  /// backlog is full, and throws `shut_down` if the stream has closed. A barrier is one that the
  /// host's launches must never get ahead of: a capture, or the wait for an earlier adopter's work.
  [[nodiscard]] bool try_number(command& work, std::size_t max_backlog, bool is_barrier = false);

  /// Gives the actor a command that has its number. The caller needs no handle.
  void send(command_ptr work) const noexcept;

  [[nodiscard]] std::uint64_t last_work() const noexcept { return last_work_.get(); }
  [[nodiscard]] std::uint64_t last_barrier() const noexcept { return last_barrier_.get(); }

  // While the host captures, the device actor keeps the stream from issuing later commands.

  void pause_issue() noexcept;
  void resume_issue() noexcept;
  [[nodiscard]] std::uint64_t issue_limit() const noexcept { return issue_limit_; }

  /// Counts a copy of an upload's source, of any size, unless the copies have reached their bound.
  [[nodiscard]] bool try_stage(std::size_t bytes) noexcept;
  void unstage(std::size_t bytes) noexcept { staged_bytes_ -= bytes; }
  [[nodiscard]] std::size_t staged_bytes() const noexcept { return staged_bytes_; }

  /// Where a buffer comes from, unless the stream's running task asks.
  [[nodiscard]] shared_heap& heap_for_buffers() const noexcept {
    return has_host_launches() ? *scratch : *buffers;
  }

  /// The live bytes that were allocated here, in this generation or an earlier one.
  [[nodiscard]] std::size_t held_bytes() const noexcept;

  /// For `stream::stats`. The stream's running task writes them.
  struct {
    figure<std::size_t> resources;
    figure<std::size_t> workspace_bytes;
    figure<std::size_t> fast_bytes;
  } published;

  void publish(const stream_resources& held) noexcept;

  unread_failures unread;           ///< For a sync of this stream or of its device.
  unread_failures unread_of_closed; ///< Of earlier generations, for the device alone.

  detail::issuer issuer{*this};
  watch_list watched{*this};

  /// The last command on a task's own block, or a charged one, that has gone back to its heap
  /// before that finished. A drain waits for it.
  figure<std::uint64_t> last_early_return;

  figure<std::uint64_t> parked; ///< The command that is waiting to be issued, or zero.

  fast_slot fast;
  progress released; ///< The last generation that is done with its native stream.

  /// Open during a capture, for blocks that are dropped while it may be using them.
  return_list captured{false};

  /// Raised by each capture as it begins, to tell an announced one from one that is not.
  figure<std::uint32_t> captures_begun;

private:
  static constexpr std::uint64_t count_mask = 0xffff'ffff;

  std::uint64_t become_transient() noexcept;
  void wake() noexcept;

  std::atomic<std::uint64_t> handles_{0}; // The generation, above the count.
  std::atomic<std::size_t> loans_{0};     // Never fewer than the handles that are loans.
  std::atomic<std::uint64_t> transient_after_{UINT64_MAX};
  std::atomic<native_stream> native_{nullptr};
  std::atomic<bool> adopted_{false}; // Not `owned`, for a thread that has no handle.
  std::atomic<bool> host_launches_{false};
  std::atomic<std::uint64_t> issue_limit_{UINT64_MAX};
  std::atomic<std::size_t> staged_bytes_{0};
  alignas(64) figure<std::uint64_t> owed_fence_; // Callers write these, so they lie apart.
  std::atomic<bool> fence_due_{false};           // A message is on its way to pay it.
  figure<std::uint64_t> last_work_;
  figure<std::uint64_t> last_barrier_;
};

} // namespace troupe::detail
