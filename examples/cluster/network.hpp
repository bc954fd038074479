#pragma once

#include "examples/cluster/connection_guard.hpp"
#include "examples/cluster/options.hpp"
#include "examples/cluster/tls_context.hpp"
#include "troupe/caf.hpp"

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

namespace cluster {

/// An actor system that can reach others, over CAF's middleman, with TLS if the options have files.
/// Each call throws what went wrong, in words.
class network {
public:
  explicit network(network_options options)
      : options_(std::move(options)),
        tls_(options_.uses_tls() ? std::optional<tls_context>{options_} : std::nullopt) {}

  [[nodiscard]] caf::actor_system& system() noexcept { return system_; }

  /// Returns the port. Without TLS, it refuses any address but loopback.
  std::uint16_t publish(const troupe::node_actor& node, const endpoint& at);

  /// The devices of the node that is published there. Blocks, and any thread may call it.
  [[nodiscard]] std::vector<troupe::device_actor> connect(const endpoint& to,
                                                          const std::stop_token& stop = {});

private:
  struct settings : caf::actor_system_config {
    explicit settings(const network_options& options);
  };

  [[nodiscard]] caf::actor broker();
  [[nodiscard]] troupe::node_actor reach(const endpoint& to, const std::stop_token& stop);

  network_options options_;
  std::optional<tls_context> tls_;
  settings settings_{options_};
  caf::actor_system system_{settings_};
  connection_guard guard_{system_, options_.patience};
};

/// troupe's own message, or else CAF's name for the error.
std::string describe(const caf::error& failure);

} // namespace cluster
