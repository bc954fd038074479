#pragma once

#include "troupe/allocator.hpp"

#include <cstddef>
#include <memory>
#include <memory_resource>

namespace troupe {

/// A stream's host memory, for `std::pmr` containers: a CPU stream's own, or the pinned memory of a
/// GPU stream's device. The host may touch it at once. What is freed is not reused until the stream
/// has finished the work that it was given before, so a container may go while a copy is queued.
///
/// Thread-safe. Any alignment is served. A shortage throws a `std::bad_alloc` with troupe's
/// message, and never waits for queued work. After a shutdown it throws `shut_down`, but its memory
/// stays valid until it is freed. Its destructor frees what is left.
class TROUPE_API host_resource final : public std::pmr::memory_resource {
public:
  explicit host_resource(allocator from);
  host_resource(const host_resource&) = delete;
  host_resource& operator=(const host_resource&) = delete;
  ~host_resource() override;

private:
  struct blocks;

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* pointer, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override;

  allocator from_;
  std::unique_ptr<blocks> live_;
};

} // namespace troupe
