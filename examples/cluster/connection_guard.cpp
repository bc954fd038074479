#include "examples/cluster/connection_guard.hpp"

#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

namespace cluster {
namespace {

using caf::io::basp_broker;
using caf::io::connection_handle;

/// Shutting the socket fails whatever CAF still wants to write to it.
void cut(basp_broker& broker, const connection_handle& connection, caf::sec reason) {
  if (broker.valid(connection))
    shutdown(static_cast<int>(connection.id()), SHUT_RDWR);
  broker.connection_cleanup(connection, reason);
  broker.close(connection);
}

void cut_if_oversized(basp_broker& broker, const connection_handle& connection) {
  const auto found = broker.ctx.find(connection);
  if (found == broker.ctx.end() || found->second.cstate != caf::io::basp::await_payload ||
      found->second.hdr.payload_len <= max_message_bytes)
    return;
  // The buffer is sized after this handler, even for a connection that is closing.
  broker.configure_read(connection, caf::io::receive_policy::exactly(1));
  cut(broker, connection, caf::sec::invalid_argument);
}

/// Leaves some descriptors for the devices' drivers, and for connections that are closing.
std::size_t most_connections() {
  constexpr rlim_t spare = 128;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur - std::min(spare, files.rlim_cur / 2);
}

void cut_the_silent(basp_broker& broker, std::chrono::milliseconds patience) {
  const auto now = broker.clock().now();
  std::vector<connection_handle> silent;
  for (auto& [connection, state] : broker.ctx) {
    if (state.last_seen == caf::actor_clock::time_point{})
      state.last_seen = now; // It is ours, and has had no answer yet.
    if (now - state.last_seen > patience)
      silent.push_back(connection);
  }
  for (const connection_handle& each : silent)
    cut(broker, each, caf::sec::connection_timeout);
}

void add_checks(basp_broker& broker, std::chrono::milliseconds patience) {
  const auto usual = std::make_shared<caf::behavior>(broker.bhvr_stack().back());
  const auto look_later = [&broker, patience] {
    troupe::compat::send_later(caf::actor_cast<caf::actor>(&broker), patience / 4,
                               caf::timeout_atom_v);
  };
  const caf::message_handler checked{
      [&broker, usual](caf::io::new_data_msg& data) {
        caf::message lent = caf::make_message(std::move(data));
        (*usual)(lent);
        data = std::move(lent.get_mutable_as<caf::io::new_data_msg>(0));
        cut_if_oversized(broker, data.handle);
      },
      [&broker, usual](const caf::io::new_connection_msg& arrival) {
        caf::message copy = caf::make_message(arrival);
        (*usual)(copy);
        broker.set_context(arrival.handle); // Starts its silence.
        // Its first read ends it. If the broker closed it before then, the socket would leak.
        if (broker.num_connections() > most_connections())
          shutdown(static_cast<int>(arrival.handle.id()), SHUT_RDWR);
      },
      [&broker, patience, look_later](caf::timeout_atom) {
        cut_the_silent(broker, patience);
        look_later();
      },
  };
  broker.become(checked.or_else(*usual));
  look_later();
}

} // namespace

connection_guard::connection_guard(caf::actor_system& system, std::chrono::milliseconds patience)
    : system_(system),
      broker_(system.middleman().named_broker<basp_broker>(troupe::compat::name("BASP"))) {
  system_.middleman().run_later([broker = broker_, patience] {
    add_checks(*caf::actor_cast<basp_broker*>(broker), patience);
  });
}

connection_guard::~connection_guard() {
  system_.middleman().run_later([handle = broker_] {
    basp_broker& broker = *caf::actor_cast<basp_broker*>(handle);
    for (const connection_handle& each : broker.connections())
      cut(broker, each, caf::sec::none);
  });
}

} // namespace cluster
