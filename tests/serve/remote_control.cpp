// The stand-in CUDA runtime, with a way for a test in another process to hold or lose the GPU.
// Each byte on the socket that TROUPE_TEST_CONTROL numbers is a command, and is echoed when done.

#include "tests/doubles/sim/control.hpp"

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <thread>

namespace {

void obey(int socket) {
  for (char command = 0; read(socket, &command, 1) == 1;) {
    if (command == 'p')
      troupe::sim::pause();
    else if (command == 'r')
      troupe::sim::resume();
    else if (command == 'f')
      troupe::sim::raise_fault(0);
    if (write(socket, &command, 1) != 1)
      return;
  }
}

[[gnu::constructor]] void listen_to_test() {
  if (const char* socket = std::getenv("TROUPE_TEST_CONTROL"))
    std::thread{obey, std::stoi(socket)}.detach();
}

} // namespace
