// The calls on a BLAS library's handles. Its arithmetic is a kernel like any other.

#include "tests/sim/call.hpp"
#include "tests/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {

void* call::create_blas() {
  const int device = working_device();
  void* handle = machine_.next_handle();
  world_.blas_handles[handle] = {device};
  return handle;
}

void call::destroy_blas(void* handle) {
  give_back([&] {
    await_device(live_blas(handle).device);
    world_.blas_handles.erase(handle);
  });
}

void call::bind_blas(void* handle, void* stream) {
  blas_state& state = live_blas(handle);
  live_stream(stream);
  state.stream = stream;
}

void* call::blas_stream(void* handle) {
  return live_blas(handle).stream;
}

blas_state& call::live_blas(void* handle) {
  const auto found = world_.blas_handles.find(handle);
  if (found == world_.blas_handles.end())
    refuse("the handle is destroyed or was never created", reason::invalid_handle);
  if (found->second.device != current_device())
    refuse(fmt::format("the handle is on device {}, but device {} is current", found->second.device,
                       current_device()),
           reason::invalid_handle);
  return found->second;
}

} // namespace troupe::sim
