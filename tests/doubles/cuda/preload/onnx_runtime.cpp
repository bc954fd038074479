// What ONNX Runtime's CUDA provider calls beyond the preloaded library, and a way for a test in
// another process to count a program's calls. Each message on the socket that TROUPE_SIM_COUNTS
// numbers is a function's name, and is answered with the number of calls so far. The message
// "devices" is answered with the number of devices that have a context.

#include "tests/doubles/sim/control.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <thread>

namespace {

std::uint64_t count_of(std::string_view name) {
  if (name != "devices")
    return troupe::sim::calls(name);
  return (troupe::sim::in_use(0).touched ? 1U : 0U) + (troupe::sim::in_use(1).touched ? 1U : 0U);
}

void report_counts(int socket) {
  std::array<char, 256> name{};
  for (ssize_t size = 0; (size = read(socket, name.data(), name.size())) > 0;) {
    const std::string count =
        std::to_string(count_of({name.data(), static_cast<std::size_t>(size)}));
    if (write(socket, count.data(), count.size()) < 0)
      return;
  }
}

[[gnu::constructor]] void listen_to_test() {
  if (const char* socket = std::getenv("TROUPE_SIM_COUNTS")) {
    std::thread{report_counts, std::stoi(socket)}.detach();
    unsetenv("TROUPE_SIM_COUNTS"); // The program's children do not have the socket.
  }
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

/// The provider spins on its events, inside a task, and the simulator would blame troupe for that.
/// troupe looks its functions up in the other library, so its own events are still checked.
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const auto next =
      reinterpret_cast<decltype(&cudaEventCreateWithFlags)>(dlsym(RTLD_NEXT, __func__));
  return next(event, flags | cudaEventBlockingSync);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
