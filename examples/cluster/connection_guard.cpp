#include "examples/cluster/connection_guard.hpp"

#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>

namespace cluster {
namespace {

void close_if_oversized(caf::io::basp_broker& broker, caf::io::connection_handle connection) {
  const auto found = broker.ctx.find(connection);
  if (found == broker.ctx.end() || found->second.cstate != caf::io::basp::await_payload ||
      found->second.hdr.payload_len <= max_message_bytes)
    return;
  // The buffer is sized after this handler, even for a connection that is closing.
  broker.configure_read(connection, caf::io::receive_policy::exactly(1));
  broker.connection_cleanup(connection, caf::sec::invalid_argument);
  broker.close(connection);
}

void add_checks(caf::io::basp_broker& broker) {
  const auto usual = std::make_shared<caf::behavior>(broker.bhvr_stack().back());
  const caf::message_handler checked{
      [&broker, usual](caf::io::new_data_msg& data) {
        caf::message lent = caf::make_message(std::move(data));
        (*usual)(lent);
        data = std::move(lent.get_mutable_as<caf::io::new_data_msg>(0));
        close_if_oversized(broker, data.handle);
      },
      [&broker, usual](const caf::io::new_connection_msg& arrival) {
        caf::message copy = caf::make_message(arrival);
        (*usual)(copy);
        broker.set_context(arrival.handle); // Starts its timeout.
      },
  };
  broker.become(checked.or_else(*usual));
}

} // namespace

void guard_connections(caf::actor_system& system) {
  caf::io::middleman& middleman = system.middleman();
  middleman.run_later(
      [broker = middleman.named_broker<caf::io::basp_broker>(troupe::compat::name("BASP"))] {
        add_checks(*caf::actor_cast<caf::io::basp_broker*>(broker));
      });
}

} // namespace cluster
