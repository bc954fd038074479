#pragma once

#include "actors/sync/pointer_table.hpp"
#include "troupe/device.hpp"

#include <cstddef>
#include <optional>
#include <vector>

namespace troupe::detail {

/// A device as the C interface sees it: buffers known by their addresses, and streams by the
/// driver's handles. Thread-safe.
class pointer_device {
public:
  explicit pointer_device(device opened);

  [[nodiscard]] const device& handle() const noexcept { return device_; }

  /// Waits for queued work, and throws `would_block` only behind waiting requests. An `alignment`
  /// of zero is the usual one.
  [[nodiscard]] void* allocate(std::size_t bytes, void* native, std::size_t alignment,
                               const budget* charged, bool transient = false);

  [[nodiscard]] void* allocate_sparse(std::size_t bytes, void* native, const budget* charged);

  /// Takes over a region's buffer, and gives the address that it is known by: null if it is empty.
  [[nodiscard]] void* add_paged(buffer made);

  /// Returns whether the pointer was a live allocation.
  bool free(void* pointer) noexcept;

  /// Each gives nothing unless the pointer is a live allocation.
  [[nodiscard]] const buffer* find(const void* pointer) noexcept;
  [[nodiscard]] std::optional<block_info> describe(const void* pointer) noexcept;

  [[nodiscard]] bool is_paged(const void* pointer) noexcept {
    return paged_.find(pointer) != nullptr;
  }

  /// Throws `invalid_argument` unless the pointer is a live sparse buffer.
  [[nodiscard]] const sparse_buffer& sparse(const void* pointer);

  /// As the device's, but with the C interface's name for the legacy stream.
  [[nodiscard]] std::vector<block_info> blocks() const;

  /// Keeps a buffer of any device, once it is dropped, until one of this one's streams is through.
  void keep_for(const buffer& used, void* native);

  /// Makes a region's hold last until one of this device's streams is through with `used`.
  void keep_held_for(const access& used, void* native);

  const stream& adopted(void* native, bool transient = false);
  [[nodiscard]] bool knows(void* native) noexcept;
  void forget(void* native);

  void before_capture();
  void after_capture();

  /// Waits for all its work, on streams that troupe has never seen too.
  void wait_for_device() const;
  std::size_t trim();

private:
  void* try_allocate(std::size_t bytes, const stream& on, std::size_t alignment,
                     const budget* charged);
  void refuse_capture(void* native, const char* doing) const;
  void refuse_any_capture(const char* doing) const;
  void outwait_work(const char* doing) const;

  device device_;
  pointer_table<buffer> live_;
  pointer_table<buffer> paged_; ///< Of regions.
  pointer_table<sparse_buffer> sparse_;
  pointer_table<stream> streams_; ///< Adopting one again would be a message to the device actor.
};

} // namespace troupe::detail
