#include "examples/cluster/node_link.hpp"

#include <condition_variable>
#include <mutex>

namespace cluster {
namespace {

constexpr std::chrono::milliseconds between_tries{250};

/// Returns false as soon as a stop is requested.
bool pause_for(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex unshared;
  std::unique_lock held{unshared};
  std::condition_variable_any{}.wait_for(held, stop, time, [] { return false; });
  return !stop.stop_requested();
}

} // namespace

std::vector<named_device> node_link::connect(const std::stop_token& stop) {
  std::vector<named_device> devices;
  for (const troupe::device_actor& each : net_->connect(node_, stop)) {
    ++*alive_;
    each->attach_functor([alive = alive_] { --*alive; });
    devices.push_back({node_.name() + '/' + std::to_string(devices.size()), each});
  }
  return devices;
}

std::vector<named_device> node_link::operator()(const std::stop_token& stop) {
  while (pause_for(between_tries, stop)) {
    try {
      if (*alive_ == 0)
        return connect(stop);
    } catch (const std::runtime_error&) { // Its loss has been reported.
    }
  }
  return {};
}

} // namespace cluster
