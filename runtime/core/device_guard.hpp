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

/// The same for a caller that uses a native stream out of turn. A handle does not keep a shutdown
/// from destroying that stream, and this does.
class stream_guard {
public:
  explicit stream_guard(stream_state& stream);
  stream_guard(const stream_guard&) = delete;
  stream_guard& operator=(const stream_guard&) = delete;
  ~stream_guard();

private:
  device_guard on_device_;
  device_state* entered_ = nullptr; // Null if the stream cannot go meanwhile.
};

} // namespace troupe::detail
