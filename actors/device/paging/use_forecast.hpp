#pragma once

#include "actors/protocol/page_demand.hpp"
#include "actors/shared/device_state.hpp"

#include <algorithm>
#include <deque>
#include <memory>
#include <unordered_map>

namespace troupe::detail {

/// What the unfinished commands of each stream need of a device's regions, in order. A command's
/// **position** is the number of those that come before it. The device actor's.
class use_forecast {
public:
  explicit use_forecast(device_state& device) noexcept : device_(device) {}

  /// Takes the announcements, shows each to `on_new`, and forgets the commands that have finished.
  template <class Fn>
  void update(Fn on_new) noexcept {
    while (page_demand* chain = device_.paging.announced.take_or_rest()) {
      while (chain != nullptr) {
        page_demand& next = *std::exchange(chain, chain->next);
        on_new(next);
        add(std::move(next.self));
      }
    }
    forget_finished();
  }

  [[nodiscard]] std::size_t position_of(const page_demand& queued) const noexcept;

  /// Visits each stream's first demands, with their positions, until `visit` returns false.
  template <class Fn>
  void for_each_next(std::size_t most, bool followed_only, Fn visit) const {
    for (const auto& [timeline, own] : queues_)
      if (!followed_only || own.is_followed())
        for (std::size_t at = 0; at < std::min(most, own.demands.size()); ++at)
          if (!visit(*own.demands[at], at))
            break;
  }

  // While a stream is followed, each of its commands that finishes sends `queues_changed`.
  void follow_until(command_id last) noexcept;
  void follow_all() noexcept;
  void subscribe() noexcept;

private:
  struct stream_queue {
    [[nodiscard]] bool is_followed() const noexcept {
      return demands.front()->command.number <= followed_until;
    }

    std::deque<std::shared_ptr<page_demand>> demands; ///< Never empty between calls.
    std::uint64_t followed_until = 0;
    std::uint64_t subscribed_to = 0;
  };

  void add(std::shared_ptr<page_demand> announced) noexcept;
  void forget_finished() noexcept;

  device_state& device_;
  std::unordered_map<timeline*, stream_queue> queues_;
};

} // namespace troupe::detail
