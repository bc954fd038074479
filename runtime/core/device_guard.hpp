#pragma once

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

/// Keeps the device current on a caller's thread, and a shutdown from ending first. A task of
/// that device has both already.
class device_guard {
public:
  explicit device_guard(device_state& device);
  device_guard(const device_guard&) = delete;
  device_guard& operator=(const device_guard&) = delete;
  ~device_guard();

private:
  device_state& device_;
  bool in_task_;
  int former_ = 0;
};

} // namespace troupe::detail
