#pragma once

#include "actors/device/paging/region_table.hpp"

#include <algorithm>
#include <deque>
#include <memory>
#include <unordered_map>

namespace troupe::detail {

/// What the unfinished commands of each stream need of a device's regions, in order. A command's
/// **position** is the number of those that come before it. The device actor's.
class use_forecast {
public:
  use_forecast(device_state& device, region_table& regions) noexcept
      : device_(device), regions_(regions) {}

  /// Takes the announcements, and forgets the commands that have finished.
  void update() noexcept;

  /// The largest footprint in a budget, or with none on the device. Later allocations must leave
  /// room for it, since they may be used behind its command, and then never come back.
  [[nodiscard]] std::size_t headroom(const budget_state* scope) const noexcept;

  /// The last of each stream.
  [[nodiscard]] std::vector<command_id> last_commands() const;

  /// Blocks the shortcut for just as long as a headroom is more than can be evicted.
  void guard_headroom() noexcept;

  [[nodiscard]] std::size_t position_of(const page_demand& queued) const noexcept;

  /// Visits each stream's first demands, with their positions, until `visit` returns false.
  template <class Fn>
  void for_each_next(std::size_t most, bool followed_only, Fn visit) const {
    for (const auto& [timeline, own] : queues_)
      if (!followed_only || own.is_followed())
        for (std::size_t at = 0; at < std::min(most, own.demands.size()); ++at)
          if (!visit(*own.demands[at].demand, at))
            break;
  }

  // While a stream is followed, each of its commands that finishes sends `queues_changed`.
  void follow_until(command_id last) noexcept;
  void follow_all() noexcept;
  void subscribe() noexcept;

private:
  struct queued_demand {
    [[nodiscard]] std::uint64_t number() const noexcept { return demand->command.number; }

    std::shared_ptr<page_demand> demand;
    footprint size;
  };

  struct stream_queue {
    [[nodiscard]] bool is_followed() const noexcept {
      return demands.front().number() <= followed_until;
    }

    std::deque<queued_demand> demands; ///< Never empty between calls.
    std::uint64_t followed_until = 0;
    std::uint64_t subscribed_to = 0;
  };

  void add(std::shared_ptr<page_demand> announced) noexcept;
  void forget_finished() noexcept;
  void count(const footprint& size, bool is_queued) noexcept;

  device_state& device_;
  region_table& regions_;
  std::unordered_map<timeline*, stream_queue> queues_;
  // How many are queued, by scope and footprint.
  std::unordered_map<const budget_state*, std::map<std::size_t, std::size_t>> footprints_;
  std::size_t shortcut_blocks_ = 0; // Its own and those of the demands that it has taken.
};

} // namespace troupe::detail
