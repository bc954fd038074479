#pragma once

#include "actors/shared/device_state.hpp"

#include <array>
#include <functional>
#include <span>
#include <vector>

namespace troupe::detail {

/// Pinned memory that goes ahead of the waiters, or null if there is none. It asks the device
/// actor.
block* try_allocate_pinned(device_state& device, std::size_t bytes, block_purpose purpose);

/// Moves bytes between a device and the host on a stream of its own, with no call that waits for
/// other work. On the CPU it reads and writes in place. One mover's; its calls throw `error`.
class copy_stream {
public:
  /// Reads or writes the piece that lies so many bytes from the start.
  using piece_fn = std::function<void(std::size_t offset, std::span<std::byte> piece)>;

  explicit copy_stream(device_state& device) noexcept : device_(device) {}

  // These only queue their work.
  void fill_with_zeros(extent memory);
  void copy(void* to, const void* from, std::size_t bytes, direction way);

  /// One piece is read into staging while the last is being copied.
  void upload(extent memory, const piece_fn& read);

  void download(extent memory, const piece_fn& write);

  /// Waits for all of the work, and gives the staging back, even if it throws.
  void finish();

  /// Destroys the stream and its events.
  void close() noexcept;

private:
  struct stage {
    block* pinned = nullptr;
    std::vector<std::byte> pageable; ///< If there is no pinned memory to be had.
    native_event copied = nullptr;
    bool is_in_use = false;
  };

  native_stream stream();
  std::span<std::byte> next_stage(std::size_t most_bytes);
  void record(stage& after);
  void wait_for(stage& used);
  void check(const status& result, const char* doing);

  device_state& device_;
  const bool in_place_ = !device_.driver->traits().asynchronous;
  native_stream stream_ = nullptr;
  bool has_work_ = false;
  std::array<stage, 2> stages_;
  std::size_t current_ = 0;
};

} // namespace troupe::detail
