// The calls on the handles of libraries. Their arithmetic is a kernel like any other.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

#include <utility>

namespace troupe::sim {
namespace {

constexpr std::size_t workspace_alignment = 256;

} // namespace

void* call::create_handle(library kind) {
  if (kind == library::dnn && !world_.dnn_loaded) {
    linger();
    if (!world_.dnn_loaded && counts_.inside > 1)
      report("another thread is creating a handle before the first one is finished");
  }
  const int device = working_device();
  for (capture_state* capture : world_.captures)
    if (capture->thread == thread_.id)
      capture->violate("a handle is created on a thread that has begun a capture");
  unsafe_in_capture();
  world_.memory.charge(device, world_.settings.takes.handle_bytes);
  world_.dnn_loaded |= kind == library::dnn;
  void* handle = machine_.next_handle();
  world_.libraries[handle] = {kind, device};
  return handle;
}

void call::destroy_handle(library kind, void* handle) {
  give_back([&] {
    const int device = live_handle(kind, handle).device;
    await_devices({device});
    world_.memory.refund(device, world_.settings.takes.handle_bytes);
    world_.libraries.erase(handle);
  });
}

void call::bind(library kind, void* handle, void* stream) {
  library_state& state = live_handle(kind, handle);
  const stream_state& target = live_stream(stream);
  if (target.device != state.device)
    refuse(fmt::format("the handle is on device {}, but stream {} is on device {}", state.device,
                       target.number, target.device));
  if (strict())
    forbid_capture(target, "binding a handle to it");
  state.stream = stream;
  state.bound = &target;
  state.workspace = {};
}

void* call::bound_stream(library kind, void* handle) {
  return live_handle(kind, handle).stream;
}

int& call::math_mode(void* handle) {
  return live_handle(library::blas, handle).math_mode;
}

void call::set_workspace(void* handle, range workspace) {
  library_state& state = live_handle(library::blas, handle);
  if (workspace.begin % workspace_alignment != 0)
    refuse(fmt::format("the workspace is not aligned to {} bytes", workspace_alignment));
  if (!workspace.empty() && !on_device(workspace.begin))
    refuse("the workspace is not device memory");
  state.workspace = workspace.empty() ? range{} : workspace;
}

void call::free_own_workspace(void* handle) {
  library_state& state = live_handle(library::blas, handle);
  if (std::exchange(state.has_own_workspace, false))
    await_devices({state.device});
}

void call::launch_blas(void* handle, std::vector<access> touches, kernel body) {
  const range workspace = live_handle(library::blas, handle).workspace;
  load_kernel();
  stream_state& stream = launch_stream(blas_stream(handle));
  if (stream.capture && workspace.empty())
    report("it is captured without a workspace, so the graph may allocate one");
  touches.push_back({access::writes, workspace});
  auto run = [workspace, body = std::move(body)](contents& bytes) {
    bytes.discard(workspace);
    body(bytes);
  };
  submit(stream, {.by = {engine::kernel, stream.device},
                  .touches = std::move(touches),
                  .body = std::move(run),
                  .library_handle = handle});
}

void call::run_blas(void* handle, std::vector<access> touches, kernel body) {
  // The null stream goes by its other name here, so that only the launch reports it.
  void* bound = blas_stream(handle);
  const stream_state& stream = working_stream(bound != nullptr ? bound : legacy_stream());
  forbid_capture(stream, "a result that the host waits for");
  unsafe_in_capture();
  launch_blas(handle, std::move(touches), std::move(body));
  await(work_so_far(stream));
  fail_if_lost(stream.device);
}

library_state& call::live_handle(library kind, void* handle) {
  const auto found = world_.libraries.find(handle);
  if (found == world_.libraries.end() || found->second.kind != kind)
    refuse("the handle is destroyed or was never created", reason::invalid_handle);
  if (found->second.device != current_device())
    refuse(fmt::format("the handle is on device {}, but device {} is current", found->second.device,
                       current_device()),
           reason::invalid_handle);
  return found->second;
}

void* call::blas_stream(void* handle) {
  const library_state& state = live_handle(library::blas, handle);
  if (state.bound != nullptr && state.bound->destroyed)
    refuse("the handle's stream is destroyed", reason::invalid_handle);
  return state.stream;
}

void call::load_kernel() {
  const int device = current_device();
  if (!world_.settings.lazy_loading || !world_.device(device).loaded.insert(function_).second)
    return;
  // A driver does not promise this wait, so it orders nothing.
  for (const snapshot& earlier : work_on({device}))
    machine_.scheduler.await(lock_, earlier.finish);
}

} // namespace troupe::sim
