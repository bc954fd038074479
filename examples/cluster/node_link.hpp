#pragma once

#include "examples/cluster/network.hpp"
#include "examples/cluster/scheduler.hpp"

#include <atomic>
#include <memory>
#include <stop_token>
#include <vector>

namespace cluster {

/// A scheduler's connection to one node, which is made again whenever the node has been lost.
class node_link {
public:
  node_link(network& net, endpoint node) : net_(&net), node_(std::move(node)) {}

  /// The node's devices. Blocks, and throws what went wrong.
  [[nodiscard]] std::vector<named_device> connect(const std::stop_token& stop = {});

  /// A `device_source`: waits until all of those have ended, and then until the node answers.
  [[nodiscard]] std::vector<named_device> operator()(const std::stop_token& stop);

private:
  network* net_;
  endpoint node_;

  /// Raised here for each device, and lowered by CAF's thread when it ends.
  std::shared_ptr<std::atomic<int>> alive_ = std::make_shared<std::atomic<int>>(0);
};

} // namespace cluster
