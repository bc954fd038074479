#pragma once

#include "actors/device/memory_source.hpp"

#include <map>
#include <span>
#include <vector>

namespace troupe::detail {

/// The addresses and the memory of regions and sparse buffers, which are in no heap. The device
/// actor's.
///
/// Memory comes in **frames**, each one handle of the driver's. A frame that is evicted for a
/// newcomer is spare until that takes it. Spare and mapped frames count as reserved.
class page_mapper {
public:
  page_mapper(device_state& device, memory_source& heaps_source) noexcept
      : device_(device), heaps_source_(heaps_source) {}

  [[nodiscard]] std::size_t page_bytes() const noexcept {
    return device_.driver->traits().paging_page_bytes;
  }

  /// Whole pages for `bytes`, and at least one. Throws `error`.
  extent reserve(std::size_t bytes, bool is_sparse);
  void unreserve(extent addresses);

  /// How much more must be reserved to map all of `ranges`, once only the spare frames that fit
  /// them are left.
  std::size_t match_spare_frames(std::span<const extent> ranges);

  /// Maps all of them or none, and leaves no frame spare. @pre The limit has room.
  status map(std::span<const extent> ranges);

  /// @pre It was mapped as one range, and the device has finished with it.
  void unmap(extent range, bool keeps_frames);
  void release_spare_frames();

  /// Opens all frames to another device. Returns whether that can reach every one.
  bool share_with(int peer);

  /// Gives back everything, but for what the device's loans take over.
  void close();

private:
  struct frame {
    std::size_t bytes;
    native_frame native;
  };

  template <class Fn>
  void for_each_frame_of(extent range, Fn visit) const;
  status map_frame(extent place);
  void release(frame unmapped);
  capability::virtual_memory& call() noexcept;

  device_state& device_;
  memory_source& heaps_source_;
  std::map<std::byte*, frame> mapped_; // With those that the driver has refused to unmap.
  std::multimap<std::size_t, native_frame> spare_;
  std::map<std::byte*, std::byte*> ranges_;
};

} // namespace troupe::detail
