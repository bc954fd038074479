#pragma once

// What only some drivers can do. `driver` hands these out.

#include "devices/status.hpp"

#include <cstddef>
#include <cstdint>

namespace troupe::detail {

using native_stream = void*;
using native_event = void*;
using native_capture = void*; ///< What a capture has recorded.
using native_graph = void*;   ///< Ready to launch.

/// Physical memory that can be mapped at one address after another.
using native_frame = std::uint64_t;
inline constexpr native_frame no_frame = 0;

namespace capability {

/// Addresses and the pages behind them, in multiples of `driver_traits::page_bytes`.
struct virtual_memory {
  virtual ~virtual_memory() = default;

  virtual status reserve(std::size_t bytes, void*& address) = 0;
  virtual status unreserve(void* address, std::size_t bytes) = 0;

  /// Spares a large request that cannot fit from first taking every free page.
  virtual status check_room(std::size_t /*bytes*/) { return {}; }

  /// Makes one mapping, which most drivers can only unmap whole, and counts its `calls` to the
  /// vendor's library. One that fails maps nothing.
  virtual status map(void* address, std::size_t bytes, std::uint64_t& calls) = 0;
  virtual status unmap(void* address, std::size_t bytes) = 0;

  // For regions and sparse buffers, in multiples of `driver_traits::paging_page_bytes`. `unmap` and
  // `unreserve` serve them too. A frame's memory lasts until it is both unmapped and released.

  virtual status reserve_for_paging(std::size_t bytes, bool /*is_sparse*/, void*& address) {
    return reserve(bytes, address);
  }

  /// Maps `frame`, or if that is none, new memory. It may leave none, which needs no release. If
  /// it fails, `frame` is as it was.
  virtual status map_frame(void* address, std::size_t bytes, native_frame& frame,
                           std::uint64_t& calls) = 0;

  /// Unmaps it, and leaves in `frame` what can be mapped again, or none if the memory has gone.
  virtual status detach_frame(void* address, std::size_t bytes, native_frame& /*frame*/) {
    return unmap(address, bytes);
  }

  virtual status release_frame(native_frame frame, std::size_t bytes) = 0;

  /// Opens mapped pages to another device, which `peers::reach_peer` does not.
  virtual status share_pages(int /*peer*/, void*, std::size_t) { return {status::unsupported}; }
};

/// Without these, a stream's actor waits for each command before it issues the next.
struct events {
  virtual ~events() = default;

  virtual status create_event(native_event& event) = 0;
  virtual status destroy_event(native_event event) = 0;
  virtual status record(native_event event, native_stream stream) = 0;
  virtual status order_after(native_stream stream, native_event event) = 0;
  virtual status wait_for_event(native_event event) = 0;
};

struct graphs {
  virtual ~graphs() = default;

  virtual bool is_stream_capturing(native_stream stream) = 0;
  virtual status begin_capture(native_stream stream) = 0;
  virtual status end_capture(native_stream stream, native_capture& captured) = 0;

  /// The graph is a copy, or null if nothing was captured.
  virtual status instantiate(native_capture captured, native_graph& graph) = 0;
  virtual status destroy_capture(native_capture captured) = 0;

  virtual status launch_graph(native_stream stream, native_graph graph) = 0;
  virtual status destroy_graph(native_graph graph) = 0;
};

/// Other devices of the same back end, by index.
struct peers {
  virtual ~peers() = default;

  /// `unsupported` unless kernels have a direct path both ways. It does not touch the peer.
  virtual status find_path(int peer) = 0;

  /// Opens that path from this device to the peer's segments.
  virtual status reach_peer(int peer) = 0;

  /// Goes through the host where there is no direct path.
  virtual status copy_between(native_stream stream, void* to, int to_device, const void* from,
                              int from_device, std::size_t bytes) = 0;
};

/// A driver has one of the two kinds, as `driver_traits::separate_fast_memory` says.
struct fast_memory {
  virtual ~fast_memory() = default;

  /// Memory of a separate kind, aligned to 64 bytes at least. It is freed as main memory.
  virtual status allocate_fast(std::size_t /*bytes*/, void*& /*address*/) {
    return {status::unsupported};
  }

  /// Asks the cache to keep a range for the stream's later work, or nothing if there are no bytes.
  /// `total_bytes` is what all the device's streams now ask for.
  virtual status keep_in_cache(native_stream, void* /*address*/, std::size_t /*bytes*/,
                               std::size_t /*total_bytes*/) {
    return {};
  }
};

} // namespace capability

} // namespace troupe::detail
