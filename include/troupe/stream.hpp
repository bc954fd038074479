#pragma once

#include "troupe/access.hpp"
#include "troupe/allocator.hpp"
#include "troupe/buffer.hpp"
#include "troupe/detail/callable.hpp"
#include "troupe/future.hpp"
#include "troupe/mark.hpp"
#include "troupe/task.hpp"

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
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

/// A queue of commands that a device runs in order.
///
/// A shared, thread-safe handle. When the last copy goes, the stream finishes its commands and
/// closes, and nobody waits for that. Calls that queue a command never wait for the device. They
/// throw `invalid_argument`, `queue_full`, `device_lost` or `shut_down`, and then queue nothing.
class TROUPE_API stream {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  stream() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const stream&, const stream&) = default;

  [[nodiscard]] troupe::device device() const;

  /// A buffer that any stream may use at once. May wait for the driver, never for queued work.
  /// Throws `would_block` if memory that such work still holds may serve it later, and
  /// `out_of_memory` otherwise. A task may touch it directly only if it runs on this stream and
  /// made this call; other work must declare an access.
  [[nodiscard]] buffer allocate(std::size_t bytes) const;

  /// Returns nothing where `allocate` throws `would_block` or `out_of_memory`.
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes) const;

  [[nodiscard]] troupe::allocator allocator() const;

  /// Gives this stream's idle memory back to the driver. Completes with the bytes.
  future<std::size_t> trim() const;

  /// Queues `fn(task&, views...)`, with one view for each access, or just `fn(task&)`.
  ///
  /// It runs on the stream's own thread. On the CPU it is the work; on a GPU it launches the work,
  /// perhaps before earlier work has run. It may block, allocate and drop. If it throws, its mark
  /// and whatever reads its output fail. `fn` is destroyed when the device has finished the work.
  template <class Fn, class... Ts>
  mark submit(Fn fn, typed_access<Ts>... accesses) const {
    const std::array<access, sizeof...(Ts)> list{accesses...};
    if constexpr (std::is_invocable_v<Fn&, task&, view<Ts>...>) {
      return enqueue(
          [fn = std::move(fn), ... views = accesses.view()](task& t) mutable { fn(t, views...); },
          list);
    } else {
      static_assert(std::is_invocable_v<Fn&, task&>,
                    "a task takes a troupe::task&, then one troupe::view for each access or none");
      return enqueue(std::move(fn), list);
    }
  }

  /// Queues `fn(task&)` with accesses that are known only at run time.
  template <std::invocable<task&> Fn>
  mark submit(Fn fn, std::span<const access> accesses) const {
    return enqueue(std::move(fn), accesses);
  }

  /// Copies host data to the start of `to`. A vector or other owner that is moved in is kept until
  /// the copy has finished, and any other source is staged now, so the caller is free of it either
  /// way. If the call throws, a moved source is lost.
  template <host_data Range>
  mark upload(const access& to, Range&& from) const {
    // What has nothing to destroy owns nothing: it is an array, or a span by some other name.
    if constexpr (!std::is_reference_v<Range> && !std::is_const_v<Range> &&
                  !std::is_trivially_destructible_v<Range> && !std::ranges::view<Range>) {
      auto owner = std::make_shared<Range>(std::forward<Range>(from));
      const auto bytes = bytes_of(*owner);
      return upload_bytes(to, bytes, std::move(owner));
    } else {
      return upload_bytes(to, bytes_of(from), nullptr);
    }
  }

  template <host_data Range>
  mark upload(buffer& to, Range&& from) const {
    return upload(overwrite(to), std::forward<Range>(from));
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

  /// Copies all of `from` to the start of `to`. Each is on this stream's device or on the host.
  mark copy(const access& to, const access& from) const;
  mark copy(buffer& to, const buffer& from) const { return copy(overwrite(to), read(from)); }

  /// Sets every byte of `to`.
  mark fill(const access& to, std::uint8_t byte) const;
  mark fill(buffer& to, std::uint8_t byte) const { return fill(overwrite(to), byte); }
  template <class Target, std::floating_point Number>
  mark fill(Target&& to, Number not_a_byte) const = delete;

  /// Orders this stream's later commands after `earlier`, whether that succeeds or not.
  mark wait(const mark& earlier) const;

  /// Completes when the commands submitted so far have finished. Fails only if the device is lost:
  /// a task's own error goes to its mark and to the readers of its output.
  [[nodiscard]] future<void> sync() const;

private:
  friend detail::handles;

  template <class Range>
  static std::span<const std::byte> bytes_of(Range& data) {
    return std::as_bytes(std::span{std::ranges::data(data), std::ranges::size(data)});
  }

  [[nodiscard]] detail::stream_state& state() const;
  [[nodiscard]] mark enqueue(detail::callable<task&> body, std::span<const access> accesses) const;
  [[nodiscard]] mark upload_bytes(const access& to, std::span<const std::byte> from,
                                  std::shared_ptr<void> owner) const;
  void download_bytes(const access& from, std::shared_ptr<detail::future_core> result,
                      detail::callable<void*&> make_room) const;

  std::shared_ptr<detail::stream_state> state_;
};

} // namespace troupe
