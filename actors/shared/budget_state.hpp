#pragma once

#include "actors/heap/partition.hpp"
#include "actors/heap/tenant_map.hpp"
#include "actors/protocol/queue_length.hpp"
#include "actors/sync/figure.hpp"
#include "troupe/budget.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace troupe::detail {

/// The count behind a `budget`. The device actor keeps its waiters and its carve-out.
///
/// One word has the room that is left. Any thread charges and refunds by one atomic step on it, so
/// no charge passes the limit. A new limit changes the room by the difference, which may take it
/// below zero. The word also has a bit that asks for news of the next refund. The device actor sets
/// it and then looks at the room again, so either it sees a refund or the refund sees the bit.
class budget_state : public std::enable_shared_from_this<budget_state> {
public:
  budget_state(device_state& device, std::string name, std::size_t limit_bytes, bool clears = true);

  /// A reservation, which has no bytes until it is widened.
  budget_state(std::shared_ptr<budget_state> parent, int priority);

  /// Makes the first handle, whose last copy closes this. If it throws, nothing has changed.
  budget make_handle();

  /// Another copy, or an empty handle once it has closed.
  [[nodiscard]] budget handle() const noexcept;

  [[nodiscard]] bool is_reservation() const noexcept { return parent != nullptr; }
  [[nodiscard]] bool is_closed() const noexcept { return (word_ & closed) != 0; }
  [[nodiscard]] std::size_t limit_bytes() const noexcept { return limit_bytes_; }
  [[nodiscard]] std::size_t room_bytes() const noexcept { return at_least_zero(room_in(word_)); }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_at(limit_bytes_, word_); }

  /// How much must be refunded for it to have room for so many bytes. At least one.
  [[nodiscard]] std::size_t bytes_short_of(std::size_t bytes) const noexcept {
    return std::max<std::size_t>(at_least_zero(static_cast<std::int64_t>(bytes) - room_in(word_)),
                                 1);
  }

  /// Whether it has a guaranteed share, and so many more bytes would not take it past that.
  [[nodiscard]] bool is_within_share(std::size_t bytes) const noexcept {
    const std::size_t share = guaranteed_bytes.get();
    return share != 0 && bytes <= share && used_bytes() <= share - bytes;
  }

  /// Whether they are due to it from its carve-out.
  [[nodiscard]] bool is_entitled_to(std::size_t bytes) const noexcept {
    return is_reservation() || is_within_share(bytes);
  }

  [[nodiscard]] bool try_charge(std::size_t bytes) noexcept;

  /// @pre The caller holds no heap, since this may send a message.
  void refund(std::size_t bytes) noexcept { give_back(bytes, 0); }

  /// The same for bytes that count as returning. They have ceased to when the device actor hears.
  void refund_returning(std::size_t bytes) noexcept { give_back(bytes, bytes); }

  /// Gives a reservation's room above that size, or above its live blocks, back to its parent. What
  /// queued work still holds follows by `go_on_shrinking`. Any thread may.
  void shrink_to(std::size_t bytes) noexcept;

  /// A reservation's limit, once it has finished shrinking.
  [[nodiscard]] std::size_t size_bytes() const noexcept {
    return std::min(limit_bytes(), shrinks_to_.get());
  }

  // For the device actor.

  /// Cuts the room that has come back since, and asks for news if more is to come.
  void go_on_shrinking() noexcept;

  /// Leaves it at least so many of the bytes that it has.
  void stop_shrinking_at(std::size_t bytes) noexcept { shrinks_to_.raise_to(bytes); }

  /// Has the next refund send `budget_refunded`.
  void notify_of_refund() noexcept { word_.fetch_or(notify); }
  [[nodiscard]] bool will_notify() const noexcept { return (word_ & notify) != 0; }

  /// @pre It is no reservation.
  void set_limit(std::size_t bytes) noexcept;

  /// Adds bytes that its parent has been charged to a reservation, unless it has closed.
  [[nodiscard]] bool try_widen(std::size_t bytes) noexcept;

  device_state& device;
  const std::string name;
  const std::shared_ptr<budget_state> parent;
  const tenant_id tenant; ///< A reservation has its parent's.
  const bool clears;      ///< Whether other tenants' bytes are cleared from what it is given.
  const int priority = 0; ///< That a reservation was asked for with.
  const std::shared_ptr<detail::carve_out> carve_out = std::make_shared<detail::carve_out>();

  figure<std::size_t> guaranteed_bytes; ///< Only the device actor changes it.
  figure<std::uint64_t> peak_bytes;
  figure<std::size_t> returning_bytes; ///< Used, but only until queued work has finished.
  figure<std::size_t> live_bytes;      ///< Of the blocks that are charged and not yet dropped.
  std::size_t paged_bytes = 0;         ///< What is charged and in no heap. The device actor's.
  queue_length waiters;

private:
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;
  static constexpr std::uint64_t notify = std::uint64_t{1} << 62;
  static constexpr std::int64_t no_room = std::int64_t{1} << 60;

  static std::int64_t room_in(std::uint64_t word) noexcept {
    return static_cast<std::int64_t>(word & (notify - 1)) - no_room;
  }
  static std::size_t at_least_zero(std::int64_t bytes) noexcept {
    return static_cast<std::size_t>(std::max<std::int64_t>(bytes, 0));
  }
  static std::size_t used_at(std::size_t limit, std::uint64_t word) noexcept {
    return at_least_zero(static_cast<std::int64_t>(limit) - room_in(word));
  }

  /// Returns whether the limit was lowered, if only for a moment.
  bool cut_room() noexcept;
  void give_back(std::size_t bytes, std::size_t returned_bytes) noexcept;

  /// A reservation's room returns to its parent now, and the rest as it comes.
  void close() noexcept;

  // The limit falls before the room does, and rises after it. So the bytes in use, which are the
  // difference, may seem too few for a moment, and a peak is never too high.
  std::atomic<std::uint64_t> word_{no_room};
  std::atomic<std::size_t> limit_bytes_{0};
  figure<std::size_t> shrinks_to_{SIZE_MAX};
  std::weak_ptr<budget_state> handle_;
};

} // namespace troupe::detail
