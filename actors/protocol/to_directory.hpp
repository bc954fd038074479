#pragma once

// What the directory is told.

#include "actors/mail/promise.hpp"
#include "troupe/place.hpp"

#include <variant>
#include <vector>

namespace troupe::detail {

struct open_device {
  place where;

  /// The host will use plain copies between GPUs, which cannot stage mapped pages. So a device that
  /// lacks a direct path to some other is opened with segments.
  bool plain_peer_copies;
  promise<device_state*> answer;
};

struct list_devices {
  promise<std::vector<place>> answer;
};

struct start_planner {
  promise<void> answer;
};

/// No device opens once this is answered.
struct close_directory {
  promise<void> answer;
};

using directory_message = std::variant<open_device, list_devices, start_planner, close_directory>;

} // namespace troupe::detail
