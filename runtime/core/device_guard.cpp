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

stream_guard::stream_guard(stream_state& stream) : on_device_(stream.device) {
  if (task_on(stream) != nullptr || !stream.owned || stream.facts.native == nullptr)
    return;
  if (!stream.device.stream_callers.enter())
    throw shut_down_error();
  entered_ = &stream.device;
}

stream_guard::~stream_guard() {
  if (entered_ != nullptr && entered_->stream_callers.leave())
    entered_->stream_callers_left.succeed();
}

} // namespace troupe::detail
