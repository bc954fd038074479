#include "runtime/core/device_guard.hpp"

namespace troupe::detail {

device_guard::device_guard(device_state& device)
    : device_(device),
      in_task_(running_task != nullptr && &running_task->stream.device == &device) {
  if (in_task_)
    return;
  if (!device.admit_caller())
    throw shut_down_error();
  if (const status entered = device.driver->enter(former_); !entered) {
    device.see_caller_out();
    throw device.fail(entered, "making the device current");
  }
}

device_guard::~device_guard() {
  if (in_task_)
    return;
  device_.driver->leave(former_);
  device_.see_caller_out();
}

} // namespace troupe::detail
