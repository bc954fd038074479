#include "runtime/core/device_guard.hpp"

namespace troupe::detail {

device_guard::device_guard(device_state& device) : device_(device) {
  if (!device.admit_caller())
    throw shut_down_error();
  if (const status entered = device.driver->enter(former_); !entered) {
    device.see_caller_out();
    throw device.fail(entered, "making the device current");
  }
}

device_guard::~device_guard() {
  device_.driver->leave(former_);
  device_.see_caller_out();
}

} // namespace troupe::detail
