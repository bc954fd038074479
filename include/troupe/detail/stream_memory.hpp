#pragma once

#include "troupe/allocator.hpp"
#include "troupe/place.hpp"

#include <cstddef>
#include <memory>

namespace troupe::detail {

/// What the adapters for a GPU vendor's libraries share: an allocator that serves any alignment and
/// throws `std::bad_alloc`. Copies are equal, and free each other's memory.
class TROUPE_API stream_memory {
public:
  /// Throws `not_supported` for a stream on a device of another kind.
  stream_memory(allocator from, device_kind needed);

  // There is no move, since libraries go on using the allocators that they have moved from.
  stream_memory(const stream_memory&) noexcept = default;
  stream_memory& operator=(const stream_memory&) noexcept = default;

  [[nodiscard]] void* native_stream() const noexcept;

  /// For work on this stream.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) const;

  /// For work on any stream. Blocks while this one may still be using the memory.
  [[nodiscard]] void* allocate_idle(std::size_t bytes, std::size_t alignment) const;

  /// Frees behind all that has been launched on this stream, by a task or not.
  void deallocate(void* pointer) const noexcept;

  /// For a block whose users cannot be waited for now. The first gives a ticket for the second,
  /// which frees it once the whole device has finished its work so far. Neither waits or calls the
  /// driver, and the ticket may outlive everything.
  [[nodiscard]] void* defer(void* pointer) const noexcept;
  static void deallocate_deferred(void* ticket) noexcept;

  friend bool operator==(const stream_memory&, const stream_memory&) = default;

private:
  struct shared;
  struct deferred_free;

  [[nodiscard]] void* take(std::size_t bytes, std::size_t alignment, bool idle) const;

  std::shared_ptr<shared> shared_;
};

} // namespace troupe::detail
