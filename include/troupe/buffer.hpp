#pragma once

#include "troupe/future.hpp"
#include "troupe/place.hpp"

#include <cstddef>
#include <utility>

namespace troupe {

/// Sole owner of one block of memory. The block is aligned to 256 bytes, unless it is the caller's
/// own memory from `device::wrap`. It holds any bytes, except another budget's if it has one.
///
/// It follows `std::vector`'s rule: many threads may submit reads and uses of it at once, while a
/// write or a drop needs it alone. To share one, put it in a `std::shared_ptr`.
class TROUPE_API buffer {
public:
  /// An empty buffer, like one that was moved from.
  buffer() noexcept = default;

  buffer(buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}

  buffer& operator=(buffer&& other) noexcept {
    buffer old{std::move(other)};
    std::swap(block_, old.block_);
    return *this;
  }

  /// Drops the block, from any thread and without waiting. Commands that declared an access to it
  /// keep its memory until they have finished.
  ~buffer() {
    if (block_ != nullptr)
      drop();
  }

  /// Whether it came from an allocation, even one of zero bytes.
  explicit operator bool() const noexcept { return block_ != nullptr; }

  /// The address of the memory. It is null for zero bytes, and after shutdown, which frees troupe's
  /// memory. The host may touch a CPU or pinned buffer when it is new, and whenever `idle` has
  /// completed. A region's buffer must be held as well.
  [[nodiscard]] void* data() const noexcept;

  /// The bytes that were asked for.
  [[nodiscard]] std::size_t size() const noexcept;

  /// The start of the driver allocation, or reserved address range, that holds the block.
  [[nodiscard]] void* base() const noexcept;

  /// Where the memory is. Throws `invalid_argument` if the buffer is empty.
  [[nodiscard]] troupe::place place() const;

  /// The stream that it was allocated on. Empty for pinned and wrapped memory, for a region's, and
  /// once that stream has closed.
  [[nodiscard]] troupe::stream stream() const;

  /// Completes when every command submitted so far has finished with the buffer. Fails if the
  /// command that wrote it last failed.
  [[nodiscard]] future<void> idle() const;

private:
  friend detail::handle_access;

  void drop() noexcept;

  detail::block* block_ = nullptr;
};

} // namespace troupe
