#pragma once

#include "troupe/fwd.hpp"

#include <cstddef>
#include <memory>

namespace troupe {

namespace detail {
class stream_memory;
} // namespace detail

/// Allocates and frees by pointer, for libraries that work on one stream. Nothing orders this
/// memory against other streams; use a `buffer` for that. `host_resource`,
/// `cuda::memory_resource` and `cuda::thrust_allocator` give it other libraries' interfaces.
///
/// Copyable and thread-safe. One from `stream::allocator` keeps its stream open. One from
/// `region::allocator` has no stream, and those interfaces refuse it. It allocates as
/// `region::allocate` does, but any bytes rather than zeros, and frees once the commands that have
/// declared the region are done with it.
class TROUPE_API allocator {
public:
  /// Memory that the stream's tasks may use at once, the running one too, and so may direct
  /// launches on an adopted stream. Null for zero bytes. Throws as `stream::allocate` does, but in
  /// a task it is charged to that task's budget and goes ahead of any waiting requests.
  [[nodiscard]] void* allocate(std::size_t bytes) const;

  /// Frees without waiting. Inside one of the stream's tasks, the memory stays good for the work
  /// launched so far; elsewhere, for the commands submitted so far too. Null is ignored, and a
  /// pointer that this stream did not allocate is logged as an error.
  void deallocate(void* pointer) const noexcept;

  friend bool operator==(const allocator&, const allocator&) = default;

private:
  friend class region;
  friend class stream;
  friend class task;
  friend class host_resource;
  friend detail::stream_memory;

  explicit allocator(std::shared_ptr<detail::stream_state> state) noexcept
      : state_(std::move(state)) {}
  explicit allocator(std::shared_ptr<detail::region_handle> region) noexcept
      : region_(std::move(region)) {}

  [[nodiscard]] detail::stream_state& state() const;
  [[nodiscard]] detail::block& allocate_block(std::size_t bytes) const;

  std::shared_ptr<detail::stream_state> state_;
  std::shared_ptr<detail::region_handle> region_; // It has this or a stream.
};

} // namespace troupe
