#include "examples/cluster/network.hpp"

#include "examples/cluster/connection_guard.hpp"

#include <arpa/inet.h>
#include <caf/io/middleman.hpp>
#include <caf/openssl/all.hpp>
#include <caf/scoped_actor.hpp>
#include <openssl/ssl.h>

#include <memory>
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

/// CAF reads the files at each connection, and a bad one would then end the process.
void check_tls_files(const network_options& options) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial{SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free};
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(trial.get(), options.certificate.c_str()) != 1)
    throw std::invalid_argument{options.certificate + " is not a usable certificate in PEM form"};
  if (SSL_CTX_use_PrivateKey_file(trial.get(), options.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1)
    throw std::invalid_argument{options.key + " is not the key of " + options.certificate +
                                ", in PEM form and with no passphrase"};
  if (SSL_CTX_load_verify_locations(trial.get(), options.authority.c_str(), nullptr) != 1)
    throw std::invalid_argument{options.authority + " holds no certificate in PEM form"};
}

} // namespace

network::settings::settings(const network_options& options) {
  using troupe::compat::set;
  troupe::add_message_types(*this);
  troupe::compat::load<caf::io::middleman>(*this);
  set(*this, "scheduler.policy", troupe::compat::name("sharing")); // It sleeps when it is idle.
  set(*this, "middleman.heartbeat-interval", caf::timespan{options.patience / 4});
  set(*this, "middleman.connection-timeout", caf::timespan{options.patience});
  if (options.uses_tls()) {
    check_tls_files(options);
    troupe::compat::load<caf::openssl::manager>(*this);
    set(*this, "openssl.certificate", options.certificate);
    set(*this, "openssl.key", options.key);
    set(*this, "openssl.cafile", options.authority);
  }
}

network::network(network_options options) : options_(std::move(options)) {
  guard_connections(system_);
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
  const auto dial = [&] {
    return options_.uses_tls() ? caf::openssl::remote_actor<node_actor>(system_, to.host, to.port)
                               : system_.middleman().remote_actor<node_actor>(to.host, to.port);
  };

  // CAF's heartbeat times out any handshake that it happens to interrupt.
  const auto deadline = std::chrono::steady_clock::now() + options_.patience;
  auto node = dial();
  while (!node && node.error() == caf::sec::connection_timeout &&
         std::chrono::steady_clock::now() < deadline)
    node = dial();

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
