#pragma once

#include "actors/mover/copy_stream.hpp"
#include "actors/mover/spill_file.hpp"

#include <memory>
#include <span>

namespace troupe::detail {

/// Moves the bytes of regions in and out. It blocks, so each has an actor and a thread of its own.
/// A failure is a transfer's, and when a call returns the device has finished with all the memory.
class mover {
public:
  mover(device_state& device, std::shared_ptr<spill_file> spill) noexcept
      : device_(device), spill_(std::move(spill)) {}

  /// Leaves them in the order of their bytes on disk.
  void restore(std::span<transfer> transfers) noexcept;

  /// Sets pages to zero.
  std::optional<error> clear(std::span<const extent> pages) noexcept;

  // Only one of a device's movers makes these calls.
  void save(std::span<transfer> transfers) noexcept;
  void discard(const saved_copy& stale) noexcept;

  void close() noexcept { copies_.close(); }

private:
  void run(std::span<transfer> transfers, void (mover::*move_one)(transfer&)) noexcept;
  void restore_one(transfer& in);
  void save_one(transfer& out);
  bool take_pinned(transfer& out);

  device_state& device_;
  std::shared_ptr<spill_file> spill_;
  copy_stream copies_{device_};
};

} // namespace troupe::detail
