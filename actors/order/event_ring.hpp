#pragma once

#include "actors/sync/progress.hpp"
#include "devices/driver.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

namespace troupe::detail {

/// The events of one stream's unfinished commands, published so that other streams can wait for
/// them without asking the stream's actor.
///
/// Only the holder of the stream's turn writes a slot, before it counts the command as issued, and
/// it overwrites the slot only once the command has finished. It records an event anew only while
/// no other thread is between reading a slot and handing that event to the driver.
class event_ring {
public:
  /// The most commands that may be issued and unfinished.
  static constexpr std::uint64_t capacity = 1024;

  explicit event_ring(const progress& finished) : finished_(finished) {}

  /// Records an event after command `number`, and then publishes it. For the turn's holder.
  /// If that fails, `event` is null.
  status record(driver& gpu, native_stream stream, std::uint64_t number, native_event& event);

  /// Publishes that command `number` has no event. For the turn's holder.
  void skip(std::uint64_t number) noexcept {
    recording_ = number;
    published_[number % capacity] = nullptr;
  }

  /// The first command whose event is sure to come after all that is on the stream now.
  [[nodiscard]] std::uint64_t next_to_record() const noexcept { return recording_ + 1; }

  /// Orders `follower` after command `number`. For any thread. @pre The command is issued.
  status order_after(driver& gpu, native_stream follower, std::uint64_t number);

  /// Gives up its events, to be destroyed. @pre Every stream of the runtime has closed.
  std::vector<native_event> take_events();

private:
  void recycle();

  const progress& finished_;
  std::array<std::atomic<native_event>, capacity> published_{};
  std::atomic<unsigned> borrowers_{0};
  std::atomic<std::uint64_t> recording_{0};

  std::deque<std::pair<std::uint64_t, native_event>> recorded_;
  std::vector<native_event> spare_;
};

} // namespace troupe::detail
