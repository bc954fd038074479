#pragma once

#include "actors/sync/nofail.hpp"
#include "troupe/detail/future_state.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

namespace troupe::detail {

/// A number that one thread raises and any thread may read or subscribe to. A subscriber needs no
/// answer from that thread, so a task that blocks cannot delay news of the commands before it.
///
/// Subscribers push themselves on a list, and whoever takes that list owns all that was on it. The
/// advancing thread takes it to keep. A subscriber takes it now and then to weed out those whose
/// futures nobody wants, and puts the rest back. Whoever pushes then reads the value, `advance`
/// does the reverse, and all four steps are sequentially consistent. So at least one side sees the
/// other.
class progress {
public:
  progress() = default;
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress();

  [[nodiscard]] std::uint64_t value() const noexcept { return value_.load(); }
  [[nodiscard]] bool reached(std::uint64_t number) const noexcept { return value() >= number; }

  /// Runs `reaction` once `number` is reached: now, on the thread that advances, or on one that is
  /// weeding. It must be brief and must not throw.
  ///
  /// If it only serves to complete the future `answered`, it is dropped once that is cancelled or
  /// dropped. The number that are kept stays within a constant factor of the most that were wanted.
  template <class Fn>
  void when(std::uint64_t number, Fn reaction,
            const std::shared_ptr<const future_core>& answered = nullptr) noexcept {
    if (reached(number))
      reaction();
    else
      subscribe(number, nofail_job(std::move(reaction)), answered);
  }

  /// @pre One thread at a time, and `number` is not below the present value.
  void advance(std::uint64_t number);

private:
  struct subscriber;

  /// Fewer are not worth weeding.
  static constexpr std::size_t least_to_weed = 256;

  void subscribe(std::uint64_t number, job reaction,
                 std::shared_ptr<const future_core> answered) noexcept;
  void push(subscriber& first, subscriber& last) noexcept;
  void weed_newcomers() noexcept;
  void collect();

  std::atomic<std::uint64_t> value_{0};
  std::atomic<subscriber*> newcomers_{nullptr};
  std::atomic<std::uint64_t> subscriptions_{0};              // Keeps them in the order of asking.
  std::atomic<std::ptrdiff_t> until_weeding_{least_to_weed}; // Only a hint, so a race is harmless.

  // The advancing thread's. The key is the number, and then the order of asking.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::shared_ptr<subscriber>> waiting_;
  std::size_t weed_waiting_at_ = least_to_weed;
};

} // namespace troupe::detail
