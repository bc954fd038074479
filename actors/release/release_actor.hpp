#pragma once

#include "actors/release/pending_blocks.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cstdint>
#include <set>
#include <utility>

namespace troupe::detail {

/// Holds the dropped blocks that their heaps cannot reuse yet until the device is done with them,
/// and then hands them back. Requests for memory pass through it on their way to the device actor,
/// so that none fails, or grows a heap, for want of a block that was ready here.
class release_actor final : public receiver<release_message> {
public:
  explicit release_actor(device_state& device);

  void start() override;
  void receive(release_message&& message) override;
  void died(const std::string& cause) override;

private:
  void handle(blocks_dropped);
  void handle(finished_up_to news);
  void handle(drain_blocks wanted);
  void handle(end_drain drained);
  void handle(allocate_block wanted);
  void handle(wait_for_memory wanted);
  void handle(catch_up behind) { device_.actor.send(behind); }
  void handle(trim_heaps wanted);
  void handle(close_memory closing);

  void take_dropped();
  void release_if_over_threshold();
  void release();
  void subscribe();

  device_state& device_;
  std::size_t threshold_bytes_;
  pending_blocks pending_;
  std::set<std::pair<timeline*, std::uint64_t>> subscriptions_;
};

} // namespace troupe::detail
