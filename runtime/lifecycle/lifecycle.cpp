// How a runtime starts, and how it ends: by request, at the exit of the process, or not at all in a
// child of fork.

#include "runtime/lifecycle/lifecycle.hpp"

#include "actors/directory/directory.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/lifecycle/settings.hpp"
#include "runtime/reports/reports.hpp"

#include <pthread.h>

#include <cstdlib>

namespace troupe::detail {
namespace {

/// Knows one runtime, and another when that has gone. Whoever finds it in use passes it by.
struct registry_slot {
  bool offer_to(const std::shared_ptr<runtime_state>& newcomer) {
    if (!in_use.set())
      return false;
    const bool vacant = runtime.expired();
    if (vacant)
      runtime = newcomer;
    in_use.clear();
    return vacant;
  }

  std::shared_ptr<runtime_state> occupant() {
    if (!in_use.set())
      return nullptr;
    auto found = runtime.lock();
    in_use.clear();
    return found;
  }

  std::weak_ptr<runtime_state> runtime;
  flag in_use{};
};

/// It is never destroyed, since exit handlers walk it.
append_only_list<registry_slot>& registry() {
  static auto* const slots = new append_only_list<registry_slot>;
  return *slots;
}

void save_any_recording(runtime_state& state) noexcept {
  if (state.recorder)
    state.log.guard("saving the recording", [&] { save_recording(state); });
}

/// Sends a request that has only its promise. The future fails only if the actor dies in it.
template <class Request, class Address>
future<void> ask_nofail(Address& actor) {
  return nofail([&] {
    return ask<void>([&](promise<void> answer) { actor.send(Request{std::move(answer)}); });
  });
}

template <class Fn>
void for_each_open(runtime_state& state, Fn visit) {
  state.devices.for_each([&](device_state& device) {
    if (device.is_open.is_set())
      visit(device);
  });
}

/// Each step covers every device before the next begins, because one device's commands can use
/// another's host memory.
void stop(runtime_state& state) noexcept {
  ask_nofail<close_directory>(state.directory);
  state.planning_ends.request_stop();
  state.planner.close();

  std::vector<std::shared_ptr<future_state<void>>> closing;
  for_each_open(state, [&](device_state& device) {
    if (!device.stream_callers.close())
      device.stream_callers_left.await_answer();
    nofail([&] { closing.push_back(std::make_shared<future_state<void>>()); });
    device.actor.send(close_streams{promise<void>{closing.back()}});
  });
  for (const auto& closed : closing)
    closed->await_answer();

  // The continuations of the last commands may still read their buffers.
  const auto reached = nofail([] { return std::make_shared<future_core>(); });
  if (state.continuations->send(nofail_job([reached] { reached->succeed(); })))
    reached->await_answer();

  save_any_recording(state);

  bool buffers_are_counted = true;
  for_each_open(state, [&](device_state& device) {
    if (!device.callers.close())
      device.callers_left.await_answer();
    if (ask_nofail<close_memory>(device.release).error() != nullptr)
      buffers_are_counted = false;
  });

  for_each_open(state, [](device_state& device) {
    device.release.close();
    device.actor.close();
    device.reaper.close();
    device.watchers.close();
  });
  state.directory.close();
  state.continuations->close();
  state.actors.reset();
  state.outlive_orphans(buffers_are_counted);
  state.stopped.succeed();
}

bool has_gpu(const runtime_state& runtime) {
  bool found = false;
  runtime.devices.for_each(
      [&](const device_state& device) { found = found || device.driver->traits().asynchronous; });
  return found;
}

/// With no memory to protect, an idle stream of the host's needs no last fence. The program may
/// have reset the device by now, so not even that may reach the driver.
void let_go_of_idle_streams(device_state& device) {
  if (device.main_memory.reserved_bytes() + device.pinned_memory.reserved_bytes() != 0)
    return;
  device.streams.for_each([](stream_state& stream) {
    if (!stream.retain(stream.generation()))
      return;
    if (!stream.owned && stream.timeline.finished.reached(stream.timeline.submitted()))
      stream.timeline.close();
    stream.release();
  });
}

void note_exit(runtime_state& runtime) noexcept {
  runtime.keeps_live_memory.set();
  runtime.process_is_exiting.set();
}

void shut_down_at_exit() {
  if (must_not_wait())
    return; // A task has called `exit`, and a shutdown would wait for that task.
  registry().for_each([](registry_slot& each) {
    const auto runtime = each.occupant();
    if (runtime)
      note_exit(*runtime);
    if (runtime && (runtime->stopping.is_set() || has_gpu(*runtime)))
      shut_down_for_exit(runtime);
    else if (runtime && !runtime->is_inherited())
      save_any_recording(*runtime);
  });
}

} // namespace

std::shared_ptr<runtime_state> start_runtime(config settings, caf::actor_system* hosts) {
  [[maybe_unused]] static const int counting_forks =
      pthread_atfork(nullptr, nullptr, fork_epoch::note_fork);
  validate(settings);
  keep_host_reserve();
  auto runtime = std::make_shared<runtime_state>(std::move(settings), hosts);
  start_recording(*runtime);
  while (registry().find([&](registry_slot& each) { return each.offer_to(runtime); }) == nullptr)
    registry().emplace();
  if (runtime->recorder)
    shut_down_before_exit_of(typeid(recorder).hash_code());

  actor_host& actors = *runtime->actors;
  runtime->continuations->open(
      actors.spawn<job>("troupe-callback", std::make_unique<job_runner>()));
  runtime->directory.open(actors.spawn<directory_message>(
      "troupe-open", std::make_unique<directory>(*runtime, shut_down_before_exit_of)));
  return runtime;
}

void shut_down(const std::shared_ptr<runtime_state>& runtime) noexcept {
  if (runtime->born.inherited())
    return runtime->outlive_orphans(false); // Its destructor would wait for the parent's threads.

  const bool first = runtime->stopping.set();
  if (!must_not_wait())
    return first ? stop(*runtime) : runtime->stopped.await_answer();

  // An actor or a task cannot wait for its own end, but the process should.
  if (first) {
    nofail([] { shut_down_before_exit_of(typeid(runtime_state).hash_code()); });
    runtime->actors->run_aside(nofail_job([runtime] { stop(*runtime); }));
  }
}

bool is_capturing(runtime_state& runtime) {
  bool found = false;
  runtime.devices.for_each([&](device_state& device) {
    device.streams.for_each([&](stream_state& stream) {
      if (found || !stream.has_host_launches() || stream.timeline.is_closed())
        return;
      try {
        const device_guard here{device};
        found = stream.is_capturing();
      } catch (const error&) { // The device is lost or shut down, and its captures with it.
      }
    });
  });
  return found;
}

void shut_down_for_exit(const std::shared_ptr<runtime_state>& runtime) noexcept {
  note_exit(*runtime);
  if (runtime->is_inherited() || runtime->stopping.is_set())
    return shut_down(runtime);
  for_each_open(*runtime, let_go_of_idle_streams);
  if (is_capturing(*runtime))
    save_any_recording(*runtime);
  else
    shut_down(runtime);
}

void shut_down_before_exit_of(std::size_t key) {
  static auto* const keys = new append_only_list<std::size_t>;
  if (keys->find([key](std::size_t known) { return known == key; }) != nullptr)
    return;
  std::atexit(shut_down_at_exit);
  keys->emplace(key);
}

} // namespace troupe::detail
