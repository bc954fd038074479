// troupe-node: publishes this machine's devices. See docs/cluster.md.

#include "examples/cluster/local_devices.hpp"
#include "examples/cluster/network.hpp"

#include <csignal>
#include <iostream>

namespace cluster {
namespace {

void serve(const node_options& chosen) {
  // Before any thread starts, so that all leave these signals to `sigwait`.
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGINT);
  sigaddset(&endings, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  network net{chosen.network};
  const troupe::runtime rt = troupe::make_runtime(net.system(), chosen.settings);
  std::vector<troupe::device_actor> devices;
  std::string names;
  for (auto& [name, actor] : spawn_local_devices(net.system(), rt, chosen, chosen.client_limit)) {
    devices.push_back(actor);
    names += name + ' ';
  }

  const troupe::node_actor node = troupe::spawn_node(net.system(), devices);
  const endpoint at{chosen.listen.host, net.publish(node, chosen.listen)};
  std::cout << "Serving " << names << (chosen.network.uses_tls() ? "with TLS " : "") << "at "
            << at.name() << std::endl;

  int received = 0;
  sigwait(&endings, &received);
  pthread_sigmask(SIG_UNBLOCK, &endings, nullptr); // A second one need not wait for the tasks.
  const caf::error reason = troupe::to_caf({troupe::errc::shut_down, "the node was told to stop"});
  troupe::compat::send_exit(node, reason);
  for (const troupe::device_actor& each : devices)
    troupe::compat::send_exit(each, reason);
}

} // namespace
} // namespace cluster

int main(int argc, char** argv) try {
  if (const auto chosen = cluster::parse_node_options({argv, argv + argc}))
    cluster::serve(*chosen);
} catch (const std::exception& why) {
  std::cerr << "troupe-node: " << why.what() << '\n';
  return 2;
}
