#pragma once

#include "troupe/allocator.hpp"
#include "troupe/place.hpp"

#include <cstddef>
#include <span>
#include <type_traits>
#include <typeinfo>

namespace troupe {

/// Says how `task::resource<T>()` makes a `T`. By default it is built from the task if it can be,
/// and from nothing otherwise. A specialisation has `create` and may have the other two. `bind`
/// follows `create`, and is called again if `stream::rebind` moves the resource.
///
/// A rebind destroys the resource instead if the new stream has a `T` already, if `bind` throws,
/// which is only logged, or if `create` asked for another resource that does not move. Those that
/// do move may be in use by then, so `destroy` must not call into another resource.
///
/// If `create` or `bind` throws `out_of_memory`, `driver_failed` or `std::bad_alloc`, the device's
/// idle cache goes back to the driver and both are tried again, twice at most.
///
///     static T create(task&);
///     static void bind(T&, void* native_stream);
///     static void destroy(T&) noexcept;
template <class T>
struct resource_traits {
  static T create([[maybe_unused]] task& first_user) {
    if constexpr (std::is_constructible_v<T, task&>)
      return T(first_user);
    else
      return T();
  }
};

namespace detail {

/// A resource's traits with its type erased.
struct resource_kind {
  const std::type_info* type;
  void* (*create)(task& first_user);
  void (*bind)(void* resource, void* native_stream);
  void (*destroy)(void* resource);
};

template <class T>
struct erased_traits {
  using traits = resource_traits<T>;

  static void* create(task& first_user) { return new T(traits::create(first_user)); }

  static void bind([[maybe_unused]] void* resource, [[maybe_unused]] void* native_stream) {
    if constexpr (requires(T & made) { traits::bind(made, native_stream); })
      traits::bind(*static_cast<T*>(resource), native_stream);
  }

  static void destroy(void* resource) {
    if constexpr (requires(T & made) { traits::destroy(made); })
      traits::destroy(*static_cast<T*>(resource));
    delete static_cast<T*>(resource);
  }
};

/// A program that links its vendor's runtime statically keeps its launch errors where troupe cannot
/// see them. This has the task end with `check`, which throws them. An error that is pending on a
/// caller's thread already is not the task's, so then it does nothing.
TROUPE_API void check_launches_with(task& running, void (*check)(), bool error_pending) noexcept;

} // namespace detail

/// Gives a submitted function its stream, scratch memory and library handles. It is valid only
/// during that call, on that thread.
class TROUPE_API task {
public:
  explicit task(detail::task_state& state) noexcept : state_(state) {}
  task(const task&) = delete;
  task& operator=(const task&) = delete;

  /// The stream's device, which is current while the task runs.
  [[nodiscard]] troupe::place place() const noexcept;
  [[nodiscard]] troupe::device device() const;

  /// The driver's stream, on which the task launches its work. Null on the CPU.
  [[nodiscard]] void* native_stream() const noexcept;

  /// Whether its stop token is set or its deadline has passed. A long task may give up by throwing.
  [[nodiscard]] bool stop_requested() const noexcept;

  /// Device memory for this task's work, which only the stream's later work may reuse until the
  /// device has finished with it. It goes
  /// ahead of any waiting requests, and otherwise throws as `stream::allocate` does. Null for no
  /// bytes.
  [[nodiscard]] void* temporary(std::size_t bytes);

  /// At least `bytes` of scratch memory for one library call at a time, good for this task's work.
  /// The stream keeps one block, grown as needed, that all its libraries share, so any library call
  /// may overwrite it. In a capture it is the graph's own. Throws as `temporary` does.
  [[nodiscard]] void* workspace(std::size_t bytes);

  /// The part of the stream's fast memory that is left to kernel libraries, good for this task's
  /// work. Empty if there is none, and in a capture.
  [[nodiscard]] std::span<std::byte> library_memory() const noexcept;

  /// The stream's allocator, valid for this task.
  [[nodiscard]] troupe::allocator allocator() const;

  /// The stream's own `T`, made on first use. It is destroyed on a runtime thread, with the device
  /// current, once the stream has closed and its work has finished. Making one is never captured;
  /// in a capture that the program began itself, it throws `not_supported`.
  template <class T>
  T& resource() {
    using erased = detail::erased_traits<T>;
    return *static_cast<T*>(resource({&typeid(T), erased::create, erased::bind, erased::destroy}));
  }

private:
  friend detail::handle_access;

  [[nodiscard]] void* resource(const detail::resource_kind& kind);

  detail::task_state& state_;
};

} // namespace troupe
