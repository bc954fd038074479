#pragma once

#include "troupe/place.hpp"

#include <cstddef>
#include <memory>
#include <type_traits>
#include <typeinfo>

namespace troupe {

/// Says how `task::resource<T>()` makes a `T`. By default it is built from the task if it can be,
/// and from nothing otherwise. A specialisation has `create` and may have the other two:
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

/// What a submitted function borrows from its stream. Valid during that call, on that thread.
class TROUPE_API task {
public:
  explicit task(detail::task_state& state) noexcept : state_(state) {}
  task(const task&) = delete;
  task& operator=(const task&) = delete;

  /// The stream's device, which is current while the task runs.
  [[nodiscard]] troupe::place place() const noexcept;

  /// The driver's stream, on which the task launches its work. Null on the CPU.
  [[nodiscard]] void* native_stream() const noexcept;

  /// Device memory for this task's work, released when the device is through with it.
  /// Throws as `stream::allocate` does. Null for zero bytes.
  [[nodiscard]] void* temporary(std::size_t bytes);

  /// The stream's own `T`, made on first use. It is destroyed on a runtime thread, with the device
  /// current, once the stream has closed and its work has finished.
  template <class T>
  T& resource() {
    using traits = resource_traits<T>;
    if (void* found = find_resource(typeid(T)))
      return *static_cast<T*>(found);
    const std::shared_ptr<T> made{new T(traits::create(*this)), destroy<T>};
    if constexpr (requires { traits::bind(*made, native_stream()); })
      traits::bind(*made, native_stream());
    keep_resource(typeid(T), made);
    return *made;
  }

private:
  template <class T>
  static void destroy(T* resource) noexcept {
    if constexpr (requires { resource_traits<T>::destroy(*resource); })
      resource_traits<T>::destroy(*resource);
    delete resource;
  }

  [[nodiscard]] void* find_resource(const std::type_info& type) const noexcept;
  void keep_resource(const std::type_info& type, std::shared_ptr<void> resource);

  detail::task_state& state_;
};

} // namespace troupe
