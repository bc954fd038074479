#pragma once

#include "actors/order/command_id.hpp"
#include "actors/order/host_uses.hpp"
#include "actors/order/outcome.hpp"
#include "troupe/fwd.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace troupe::detail {

struct block_owner;
struct block_usage;

/// Every block's size and address is a multiple of this.
inline constexpr std::size_t granule = 256;

/// @pre `unit` is a power of two, and the result fits.
constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) noexcept {
  return (bytes + unit - 1) & ~(unit - 1);
}

/// The size of the block that serves a request. One too large to round stays too large for any.
constexpr std::size_t block_size_for(std::size_t bytes) noexcept {
  return std::max(bytes, round_up(bytes, granule));
}

/// A run of addresses.
struct extent {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(end - begin); }

  [[nodiscard]] extent within(extent other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }

  /// The shortest run that covers both.
  [[nodiscard]] extent hull(extent other) const noexcept {
    if (empty() || other.empty())
      return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

enum class block_purpose : std::uint8_t {
  buffer,
  pointer, ///< It will be freed by its address.
  work,    ///< A temporary or staging, which is freed when its command is done.
  wrapped, ///< The host's memory, which no heap has.
  planned, ///< In a stream's fast memory.
};

/// The host's record of one piece of a heap. It belongs to the heap while free, to a buffer while
/// live, and to the release actor while pending.
struct block {
  enum state_type : std::uint8_t { used, free, unmapped };

  /// @pre No other thread uses the block.
  void forget_users() noexcept {
    users.clear();
    other_writes.clear();
  }

  // Fixed while the block is used.
  extent memory;
  std::byte* base = nullptr; ///< The start of its segment or address range.
  block_owner* owner = nullptr;

  /// The command on its heap's timeline that earlier owners' work ends with, or zero. Whatever
  /// touches the memory must come after it.
  std::uint64_t ready_after = 0;

  /// Links it into a bin while free, and into a `return_list` once dropped.
  block* next = nullptr;

  // The heap's.
  block* previous = nullptr; ///< In its bin.
  block* below = nullptr;    ///< Its neighbours by address.
  block* above = nullptr;
  extent busy; ///< The part of a free block that `ready_after` is about.
  state_type state = used;
  std::uint8_t size_class = 0;

  // Set while the heap is held, so that a snapshot may read them.
  block_purpose purpose = block_purpose::buffer;
  std::atomic<bool> pending{false}; ///< Except that any thread may set this.
  std::size_t requested_bytes = 0;

  // The buffer's.
  std::uint32_t stream_generation = 0;
  std::atomic<std::uint32_t> graphs{0}; ///< Owners besides the last, which drops it.
  stream_state* stream = nullptr;       ///< What it was allocated on; null for pinned memory.
  detail::block_owner* requested_from =
      nullptr; ///< The heap that it was asked of, if that is not its owner.
  std::shared_ptr<budget_state> budget; ///< What it is charged to, until it is refunded.
  vector_clock users;                   ///< The last write, and the accesses since.
  std::shared_ptr<const outcome> writer;
  detail::host_uses host_uses;
  vector_clock other_writes; ///< Those of `users` that readers must wait for besides `writer`.
  std::shared_ptr<detail::block_usage> usage; ///< Set if it belongs to a planned run.
};

} // namespace troupe::detail
