#pragma once

#include "actors/shared/runtime_state.hpp"

#include <cstddef>
#include <deque>
#include <unordered_set>

namespace troupe::detail {

/// Makes the calls that wait for the whole device, so that no other actor has to. Such a call would
/// spoil any capture on the device, so captures ask here first, and the two take turns.
class reaper final : public receiver<reaper_message> {
public:
  explicit reaper(device_state& device) : device_(device) {}
  ~reaper() override;

  void start() override { device_.activate(); }
  void receive(reaper_message&& message) override;
  void died(const std::string& cause) override;

private:
  void handle(job call);
  void handle(reap own);
  void handle(capture_begins wanted);
  void handle(capture_ended);
  void handle(keep_graph made);
  void handle(drop_graph dropped);
  void handle(take_fast_memory wanted);
  void handle(free_fast_memory dropped);

  template <class Fn>
  void queue(Fn call) noexcept {
    handle(reap{nofail_job(std::move(call)), {}});
  }

  void run_jobs();
  void destroy(native_graph graph);
  void free_segment(void* address);

  device_state& device_;
  std::size_t captures_ = 0;
  std::deque<reap> jobs_;
  std::unordered_set<native_graph> graphs_;
  std::unordered_set<void*> fast_segments_;
};

} // namespace troupe::detail
