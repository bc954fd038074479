#include "examples/cluster/network.hpp"

#include "examples/cluster/outgoing_socket.hpp"
#include "examples/cluster/tls_transport.hpp"

#include <arpa/inet.h>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/scoped_actor.hpp>

#include <set>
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
}

std::uint16_t network::publish(const troupe::node_actor& node, const endpoint& at) {
  const std::string host = at.host == "localhost" ? "127.0.0.1" : at.host;
  if (!options_.uses_tls() && !is_loopback(host))
    throw std::invalid_argument{'"' + host +
                                "\" is not a loopback address, so it needs TLS with "
                                "client certificates: give --cert, --key and --ca"};
  const auto socket = caf::io::network::new_tcp_acceptor_impl(at.port, host.c_str(), true);
  if (!socket)
    throw std::runtime_error{"cannot listen on " + at.name() +
                             ": the port is taken, or the address is not this machine's"};
  caf::io::doorman_ptr door = tls_ ? make_tls_doorman(system_, *socket, *tls_)
                                   : system_.middleman().backend().new_doorman(*socket);
  const std::uint16_t port = door->port();
  troupe::compat::send(broker(), caf::publish_atom_v, std::move(door), port,
                       caf::actor_cast<caf::strong_actor_ptr>(node), system_.message_types(node));
  return port;
}

std::vector<troupe::device_actor> network::connect(const endpoint& to,
                                                   const std::stop_token& stop) {
  const troupe::node_actor node = reach(to, stop);
  std::vector<troupe::device_actor> devices;
  caf::error failure;
  const caf::scoped_actor self{system_, true};
  troupe::compat::request(self.ptr(), node, options_.patience, troupe::msg::devices{})
      .receive([&](std::vector<troupe::device_actor>& listed) { devices = std::move(listed); },
               [&](caf::error& why) { failure = std::move(why); });
  if (failure)
    throw std::runtime_error{"cannot reach a node at " + to.name() + ": " + describe(failure)};
  return devices;
}

caf::actor network::broker() {
  return system_.middleman().named_broker<caf::io::basp_broker>(troupe::compat::name("BASP"));
}

/// The guard ends a handshake that gets no answer.
troupe::node_actor network::reach(const endpoint& to, const std::stop_token& stop) {
  const tls_session session = tls_ ? tls_->session_with_node(to.host) : nullptr;
  const outgoing_socket socket{to, options_.patience, stop};
  caf::io::scribe_ptr connection =
      tls_ ? make_tls_scribe(system_, socket.duplicate(), session)
           : system_.middleman().backend().new_scribe(socket.duplicate());

  troupe::node_actor node;
  caf::error failure = caf::sec::no_actor_published_at_port;
  const auto take = [&](const caf::node_id&, const caf::strong_actor_ptr& published,
                        const std::set<std::string>& interface) {
    if (published && system_.assignable(interface, system_.message_types(node)))
      node = caf::actor_cast<troupe::node_actor>(published);
  };
  const caf::scoped_actor self{system_, true};
  troupe::compat::request(self.ptr(), broker(), troupe::compat::forever, caf::connect_atom_v,
                          std::move(connection), to.port)
      .receive(take, [&](caf::error& why) { failure = std::move(why); });
  if (node)
    return node;
  if (session && has_wrong_host(session))
    throw std::runtime_error{"the certificate of " + to.name() + " is for another host: its " +
                             "subjectAltName must have " + to.host};
  if (failure == caf::sec::disconnect_during_handshake)
    throw std::runtime_error{to.name() + " hung up: do both ends use TLS or neither, with "
                                         "certificates that the other's --ca has signed?"};
  throw std::runtime_error{"cannot reach a node at " + to.name() + ": " + describe(failure)};
}

std::string describe(const caf::error& failure) {
  const auto troupes = troupe::from_caf(failure);
  return troupes ? troupes->what() : troupe::compat::render(failure);
}

} // namespace cluster
