#pragma once

#include "actors/protocol/address.hpp"
#include "devices/driver.hpp"
#include "troupe/detail/callable.hpp"

namespace troupe::detail {

/// The logic of the two actors that only run what others must not: the reaper, for driver calls
/// that wait for the whole device, and the callback actor, for continuations.
class job_runner final : public receiver<job> {
public:
  /// The jobs run with `device` current, unless it is null.
  explicit job_runner(driver* device = nullptr) noexcept : device_(device) {}

  void start() override {
    if (device_ != nullptr)
      (void)device_->activate(); // If this fails, so do the jobs' own calls.
  }

  void receive(job&& work) override { work(); }

private:
  driver* device_;
};

} // namespace troupe::detail
