#pragma once

#include "actors/protocol/state.hpp"

namespace troupe::detail {

/// The logic of the two actors that only run what others must not: the reaper, for driver calls
/// that wait for the whole device, and the callback actor, for continuations.
class job_runner final : public receiver<job> {
public:
  /// The jobs run with `device` current, unless it is null.
  explicit job_runner(device_state* device = nullptr) noexcept : device_(device) {}

  void start() override {
    if (device_ != nullptr)
      device_->activate();
  }

  void receive(job&& work) override { work(); }

private:
  device_state* device_;
};

} // namespace troupe::detail
