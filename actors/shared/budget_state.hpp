#pragma once

#include "actors/heap/tenant_map.hpp"
#include "actors/protocol/queue_length.hpp"
#include "actors/sync/figure.hpp"
#include "troupe/fwd.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace troupe::detail {

/// The count behind a `budget`. The device actor keeps its waiters.
///
/// Any thread charges and refunds, by one atomic step on one word, so the count never passes the
/// limit. The word also has a bit that asks for news of the next refund. The device actor sets it
/// and then looks at the count again, so either it sees a refund or the refund sees the bit.
class budget_state : public std::enable_shared_from_this<budget_state> {
public:
  budget_state(device_state& device, std::string name, std::size_t limit_bytes, bool clears = true);

  /// A reservation.
  budget_state(std::shared_ptr<budget_state> parent, std::size_t limit_bytes);

  [[nodiscard]] bool is_reservation() const noexcept { return parent != nullptr; }
  [[nodiscard]] bool is_closed() const noexcept { return (word_ & closed) != 0; }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return word_ & count_mask; }

  [[nodiscard]] bool try_charge(std::size_t bytes) noexcept;

  /// @pre The caller holds no heap, since this may send a message.
  void refund(std::size_t bytes) noexcept;

  /// Has the next refund send `budget_refunded`. For the device actor.
  void notify_of_refund() noexcept { word_.fetch_or(notify); }

  /// Ends a reservation. What it has not spent returns to its parent now, and the rest as it comes.
  void close() noexcept;

  device_state& device;
  const std::string name;
  const std::size_t limit_bytes;
  const std::shared_ptr<budget_state> parent;
  const tenant_id tenant; ///< A reservation has its parent's.
  const bool clears;      ///< Whether other tenants' bytes are cleared from what it is given.

  figure<std::uint64_t> peak_bytes;
  figure<std::size_t> returning_bytes; ///< Used, but only until queued work has finished.
  figure<std::size_t> live_bytes;      ///< Of the blocks that are charged and not yet dropped.
  queue_length waiters;

private:
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;
  static constexpr std::uint64_t notify = std::uint64_t{1} << 62;
  static constexpr std::uint64_t count_mask = notify - 1;

  std::atomic<std::uint64_t> word_{0};
};

} // namespace troupe::detail
