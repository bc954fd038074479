#include "examples/cluster/network.hpp"

#include <arpa/inet.h>
#include <caf/io/middleman.hpp>
#include <caf/openssl/all.hpp>
#include <caf/scoped_actor.hpp>

#include <stdexcept>

namespace cluster {
namespace {

bool is_loopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

} // namespace

network::settings::settings(const network_options& options) {
  using troupe::compat::set;
  troupe::add_message_types(*this);
  troupe::compat::load<caf::io::middleman>(*this);
  set(*this, "scheduler.policy", troupe::compat::name("sharing")); // It sleeps when it is idle.
  set(*this, "middleman.heartbeat-interval", caf::timespan{options.patience / 4});
  // Timeouts are for the guard. CAF 1.x takes zero for "at once", so this is its "never".
  set(*this, "middleman.connection-timeout", caf::timespan{std::chrono::years{100}});
  if (options.uses_tls()) {
    tls.emplace(options);
    troupe::compat::load<caf::openssl::manager>(*this);
    set(*this, "openssl.certificate", tls->certificate.path());
    set(*this, "openssl.key", tls->key.path());
    set(*this, "openssl.cafile", tls->authority.path());
  }
}

std::uint16_t network::publish(const troupe::node_actor& node, const endpoint& at) {
  const std::string host = at.host == "localhost" ? "127.0.0.1" : at.host;
  if (!options_.uses_tls() && !is_loopback(host))
    throw std::invalid_argument{'"' + host +
                                "\" is not a loopback address, so it needs TLS with "
                                "client certificates: give --cert, --key and --ca"};
  const auto port = options_.uses_tls()
                        ? caf::openssl::publish(node, at.port, host.c_str(), true)
                        : system_.middleman().publish(node, at.port, host.c_str(), true);
  if (!port)
    throw std::runtime_error{"cannot listen on " + at.name() +
                             ": the port is taken, or the address is not this machine's"};
  return *port;
}

std::vector<troupe::device_actor> network::connect(const endpoint& to) {
  using troupe::node_actor;
  const auto node = options_.uses_tls()
                        ? caf::openssl::remote_actor<node_actor>(system_, to.host, to.port)
                        : system_.middleman().remote_actor<node_actor>(to.host, to.port);
  caf::error failure = node ? caf::error{} : node.error();
  std::vector<troupe::device_actor> devices;
  if (node) {
    const caf::scoped_actor self{system_};
    troupe::compat::request(self.ptr(), *node, options_.patience, troupe::msg::devices{})
        .receive([&](std::vector<troupe::device_actor>& listed) { devices = std::move(listed); },
                 [&](caf::error& why) { failure = std::move(why); });
  }
  if (failure == caf::sec::disconnect_during_handshake)
    throw std::runtime_error{to.name() + " hung up: do both ends use TLS or neither, with "
                                         "certificates that the other's --ca has signed?"};
  if (failure)
    throw std::runtime_error{"cannot reach a node at " + to.name() + ": " + describe(failure)};
  return devices;
}

std::string describe(const caf::error& failure) {
  const auto troupes = troupe::from_caf(failure);
  return troupes ? troupes->what() : troupe::compat::render(failure);
}

} // namespace cluster
