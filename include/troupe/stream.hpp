#pragma once

#include "troupe/access.hpp"
#include "troupe/allocator.hpp"
#include "troupe/budget.hpp"
#include "troupe/buffer.hpp"
#include "troupe/detail/task_body.hpp"
#include "troupe/future.hpp"
#include "troupe/graph.hpp"
#include "troupe/mark.hpp"
#include "troupe/options.hpp"
#include "troupe/sparse_buffer.hpp"
#include "troupe/stats.hpp"
#include "troupe/task.hpp"

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

namespace troupe {

/// Host data that can be uploaded: a vector, array, string or span of plain values.
template <class Range>
concept host_data = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

/// A `std::shared_ptr` to anything.
template <class Pointer>
concept shared_owner = std::convertible_to<Pointer&, std::shared_ptr<const void>> &&
    !std::is_null_pointer_v<std::remove_cvref_t<Pointer>>;

/// Options for `stream::set_fast_memory`.
struct fast_memory_options {
  /// The part that plans leave to kernel libraries, which get it from `task::library_memory`.
  std::size_t library_bytes = 0;
};

/// A queue of commands that a device runs in order.
///
/// A shared, thread-safe handle; `close` and `rebind` change one copy, as an assignment does. When
/// the last copy goes, the stream finishes its commands and closes, and nobody waits for that.
/// Calls that queue a command never wait for the device. They throw `invalid_argument`,
/// `queue_full`, `device_lost` or `shut_down`, or `out_of_memory` if the stream's thread cannot
/// start, and then queue nothing.
class TROUPE_API stream {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  stream() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const stream&, const stream&) = default;

  /// The device that it belongs to.
  [[nodiscard]] troupe::device device() const;

  /// The driver's stream; null on the CPU. Outside a task, launch on it only if it was adopted.
  [[nodiscard]] void* native() const;

  /// The current statistics. Never waits.
  [[nodiscard]] stream_stats stats() const;

  /// A buffer that any stream may use at once. May wait for the driver, never for queued work.
  /// Throws `would_block` if memory that such work still holds may serve it later, or if requests
  /// are waiting ahead of it, and `out_of_memory` or `over_budget` otherwise.
  ///
  /// A task may touch it directly only if it runs on this stream and made this call; other work
  /// must declare an access, unless it is on the CPU, where `buffer::data` says what the host may
  /// do. On an adopted stream it counts as a `record`, so the caller may launch on it at once. In a
  /// task, it is charged to the task's budget unless it is given another.
  [[nodiscard]] buffer allocate(std::size_t bytes) const;

  /// `allocate`, charged to a budget.
  [[nodiscard]] buffer allocate(std::size_t bytes, const budget& charged) const;

  /// Like `allocate`, but returns nothing in place of throwing `would_block`, `out_of_memory` or
  /// `over_budget`.
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes) const;
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes, const budget& charged) const;

  /// Queues a request for memory, which holds no thread, and keeps the stream open meanwhile. Fails
  /// at once with `out_of_memory` or `over_budget` if it could never fit, and with `queue_full`
  /// past `config::max_waiters`. Throws `invalid_argument` for another device's budget.
  [[nodiscard]] future<buffer> async_allocate(std::size_t bytes,
                                              const wait_options& options = {}) const;

  /// All of the buffers or none, so that two such requests cannot each hold what the other needs.
  [[nodiscard]] future<std::vector<buffer>> async_allocate(std::span<const std::size_t> sizes,
                                                           const wait_options& options = {}) const;
  [[nodiscard]] future<std::vector<buffer>> async_allocate(std::initializer_list<std::size_t> sizes,
                                                           const wait_options& options = {}) const {
    return async_allocate(std::span{sizes}, options);
  }

  /// Addresses for so many bytes, with no memory until it is committed. May wait for the driver.
  /// Throws `not_supported` on a device without virtual memory, and `out_of_memory` if there are
  /// not so many addresses. In a task, its pages are charged to the task's budget.
  [[nodiscard]] sparse_buffer allocate_sparse(std::size_t bytes) const;

  /// `allocate_sparse`, with its pages charged to a budget, which it keeps open.
  [[nodiscard]] sparse_buffer allocate_sparse(std::size_t bytes, const budget& charged) const;

  /// An allocator for memory that is freed by pointer. It keeps this stream open.
  [[nodiscard]] troupe::allocator allocator() const;

  /// Gives this stream's idle memory back to the driver. Completes with the number of bytes.
  future<std::size_t> trim() const;

  /// Queues a command that replaces the stream's fast memory, once its earlier work has finished.
  /// Zero gives it up. Completes with the bytes that the stream now has: whole pages of an XPU's
  /// L3, fewer if the device has no more, or none, and then main memory serves. Buffers in the old
  /// memory keep it until they go. If that is what stands in the way, it fails with `would_block`
  /// and leaves the stream with none.
  future<std::size_t> set_fast_memory(std::size_t bytes, fast_memory_options options = {}) const;

  /// The same with memory of the caller's choosing, such as L3 from `device::wrap`. The stream
  /// drops the buffer when it has finished with it.
  future<std::size_t> set_fast_memory(buffer memory, fast_memory_options options = {}) const;

  /// Queues `fn(task&, views...)`, with one view for each access, or just `fn(task&)`.
  ///
  /// It runs on the stream's own thread. On the CPU it is the work; on a GPU it launches the work,
  /// perhaps before earlier work has run. It may block, allocate and drop. If it throws, its mark
  /// and whatever reads its output fail. `fn` is destroyed when the device has finished the work.
  template <class Fn, class... Ts>
  mark submit(Fn fn, const typed_access<Ts>&... accesses) const {
    return submit({}, std::move(fn), accesses...);
  }

  /// `submit` with a deadline, a budget, a stop token or a name. A task that is skipped keeps its
  /// place in the stream, and fails like one that throws.
  template <class Fn, class... Ts>
  mark submit(const task_options& options, Fn fn, const typed_access<Ts>&... accesses) const {
    return enqueue(detail::bind_views(std::move(fn), accesses...), detail::list_of(accesses...),
                   options);
  }

  /// Queues `fn(task&)` with accesses that are known only at run time.
  template <std::invocable<task&> Fn>
  mark submit(const task_options& options, Fn fn, std::span<const access> accesses) const {
    return enqueue(std::move(fn), accesses, options);
  }

  template <std::invocable<task&> Fn>
  mark submit(Fn fn, std::span<const access> accesses) const {
    return submit({}, std::move(fn), accesses);
  }

  /// `submit` on the caller's thread, with the stream's device current for just that long. Blocks
  /// until the earlier commands have been launched, or on the CPU have run. Throws what `fn`
  /// throws, or the reason that it was skipped.
  ///
  /// A task or a continuation must not block, and gets `would_block`. But inside this stream's own
  /// task, a call with no accesses runs at once, and so does any call inside its capture.
  /// Such a call is a part of that task, and has its options.
  template <class Fn, class... Ts>
  mark run(Fn fn, const typed_access<Ts>&... accesses) const {
    return run({}, std::move(fn), accesses...);
  }

  template <class Fn, class... Ts>
  mark run(const task_options& options, Fn fn, const typed_access<Ts>&... accesses) const {
    return run_here(detail::bind_views(std::move(fn), accesses...), detail::list_of(accesses...),
                    options);
  }

  template <std::invocable<task&> Fn>
  mark run(const task_options& options, Fn fn, std::span<const access> accesses) const {
    return run_here(std::move(fn), accesses, options);
  }

  template <std::invocable<task&> Fn>
  mark run(Fn fn, std::span<const access> accesses) const {
    return run({}, std::move(fn), accesses);
  }

  /// Declares an access by work that the caller is about to launch directly on the native stream.
  /// That work comes after the commands that the access waits for; if those are still queued, this
  /// blocks and throws as `run` does. The next conflicting access on another stream waits for all
  /// that the caller has launched by then, and so does the reuse of the memory after a drop. A new
  /// buffer of another adopted stream counts as written there, so recording a read or a write of it
  /// blocks as `run` does. Meant for adopted streams. Throws `not_supported` on the CPU, and
  /// `invalid_argument` for a region that is not held.
  void record(const access& declared) const;

  /// The same for all that a graph touches, when the caller launches its own capture of it. No
  /// other thread may launch a graph of that pool meanwhile.
  void record(const graph& replayed) const;

  /// Queues a task whose work is captured rather than run, once the stream's earlier work has
  /// finished. What it allocates on this stream comes from `pool`. `accesses` are what a replay
  /// touches, and `fn` lives as long as the graph. Its own calls to this stream's `submit`, `fill`
  /// and `copy` are captured too. Throws `not_supported` on a device without
  /// graphs, and on an adopted stream that synchronises with the legacy default stream.
  template <class Fn, class... Ts>
  [[nodiscard]] future<graph> capture(const graph_pool& pool, Fn fn,
                                      const typed_access<Ts>&... accesses) const {
    return enqueue_capture(pool, detail::bind_views(std::move(fn), accesses...),
                           detail::list_of(accesses...));
  }

  template <std::invocable<task&> Fn>
  [[nodiscard]] future<graph> capture(const graph_pool& pool, Fn fn,
                                      std::span<const access> accesses) const {
    return enqueue_capture(pool, std::move(fn), accesses);
  }

  /// Replays a graph of this device. It repeats the graph's accesses, under the same rule for
  /// threads as `submit`, and overwrites the buffers that were allocated in the capture.
  mark launch(const graph& replayed) const;

  /// Copies host data to the start of `to`. A vector or other owner that is moved in is kept until
  /// it has been read, and any other source is staged now, so the caller may change or destroy
  /// its source at once. If the call throws, a moved source is put back. Staging is bounded by
  /// `config::max_staging`.
  template <host_data Range>
  mark upload(const access& to, Range&& from) const {
    // What has nothing to destroy owns nothing: it is an array, or a span by some other name.
    if constexpr (!std::is_reference_v<Range> && !std::is_const_v<Range> &&
                  !std::is_trivially_destructible_v<Range> && !std::ranges::view<Range>) {
      auto owner = std::make_shared<Range>(std::forward<Range>(from));
      try {
        return upload_kept(to, bytes_of(*owner), owner);
      } catch (...) {
        if constexpr (std::is_move_assignable_v<Range>)
          from = std::move(*owner); // NOLINT(bugprone-use-after-move)
        throw;
      }
    } else {
      return upload_copy(to, bytes_of(from));
    }
  }

  template <host_data Range>
  mark upload(buffer& to, Range&& from) const {
    return upload(overwrite(to), std::forward<Range>(from));
  }

  /// Uploads memory that `owner` keeps valid, such as a mapped file. This call does not touch it,
  /// and takes the same time for any size. It must not change until the stream has read it. troupe
  /// then lets go of `owner`, on a thread of its own, before the mark finishes. Such uploads do not
  /// count towards `config::max_staging`. If the call throws, an owner that was moved in is left as
  /// it was. Throws `invalid_argument` for an empty one.
  template <class T, std::size_t Extent, shared_owner Owner>
  mark upload(const access& to, std::span<T, Extent> from, Owner&& owner) const {
    static_assert(std::is_trivially_copyable_v<T>);
    mark done = upload_kept(to, std::as_bytes(from), owner);
    if constexpr (!std::is_reference_v<Owner> && !std::is_const_v<Owner>)
      owner.reset();
    return done;
  }

  template <class T, std::size_t Extent, shared_owner Owner>
  mark upload(buffer& to, std::span<T, Extent> from, Owner&& owner) const {
    return upload(overwrite(to), from, std::forward<Owner>(owner));
  }

  /// Copies to the host. Fails if the command that wrote the data failed.
  template <class T>
  [[nodiscard]] future<std::vector<std::remove_const_t<T>>>
  download(const typed_access<T>& from) const {
    static_assert(std::is_trivially_copyable_v<T>);
    auto result = std::make_shared<detail::future_state<std::vector<std::remove_const_t<T>>>>();
    download_bytes(from, result, [&values = result->value, count = from.view().size()](void*& to) {
      to = values.emplace(count).data();
    });
    return future{std::move(result)};
  }

  template <class T = std::byte>
  [[nodiscard]] future<std::vector<T>> download(const buffer& from) const {
    return download(read<T>(from));
  }

  /// Copies all of `from` to the start of `to`. Each is on this stream's device or on the host,
  /// or one is on this stream's GPU and the other on another of its kind.
  mark copy(const access& to, const access& from) const;
  mark copy(buffer& to, const buffer& from) const { return copy(overwrite(to), read(from)); }

  /// Sets every byte of `to`.
  mark fill(const access& to, std::uint8_t byte) const;
  mark fill(buffer& to, std::uint8_t byte) const { return fill(overwrite(to), byte); }
  template <class Target, std::floating_point Number>
  mark fill(Target&& to, Number not_a_byte) const = delete;

  /// Orders this stream's later commands after `earlier`, whether that succeeds or not.
  mark wait(const mark& earlier) const;

  /// Completes when the commands submitted so far, and the caller's direct launches, have finished.
  /// A task's error goes to its mark and to the readers of what it wrote. If none has reported it,
  /// and none can any more, this fails with it, once. It always fails if the device is lost.
  [[nodiscard]] future<void> sync() const;

  /// Completes when the stream has room for a command and for staging. Another thread may take that
  /// room first.
  [[nodiscard]] future<void> writable() const;

  /// Empties this handle. Completes once every other has gone too and troupe has finished with the
  /// native stream, so that its owner may destroy it. Work on it may still be running. An
  /// `allocator`, a `planned_run`, a graph that was captured here, and being the default stream
  /// count as handles.
  future<void> close();

  /// Points this handle at `device().adopt_stream(native)`, and completes as `close` does for the
  /// stream that it leaves, or at once if that is the same. Other handles keep the old stream and
  /// its resources, as does an earlier rebind from it that has not completed. If there are none,
  /// the resources move as `resource_traits` says, and the new stream waits for the old. Throws as
  /// `adopt_stream` does, and `not_supported` inside a capture of either stream.
  future<void> rebind(void* native);

private:
  friend detail::handle_access;

  template <class Range>
  static std::span<const std::byte> bytes_of(Range& data) {
    return std::as_bytes(std::span{std::ranges::data(data), std::ranges::size(data)});
  }

  [[nodiscard]] detail::stream_state& state() const;
  [[nodiscard]] mark enqueue(detail::task_body body, std::span<const access> accesses,
                             const task_options& options = {}) const;
  [[nodiscard]] mark run_here(detail::task_body body, std::span<const access> accesses,
                              const task_options& options) const;
  [[nodiscard]] future<graph> enqueue_capture(const graph_pool& pool, detail::task_body body,
                                              std::span<const access> accesses) const;
  [[nodiscard]] mark upload_copy(const access& to, std::span<const std::byte> from) const;
  [[nodiscard]] mark upload_kept(const access& to, std::span<const std::byte> from,
                                 std::shared_ptr<const void> owner) const;
  void download_bytes(const access& from, std::shared_ptr<detail::future_core> result,
                      detail::callable<void*&> make_room) const;

  std::shared_ptr<detail::stream_state> state_;
};

} // namespace troupe
