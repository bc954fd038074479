// How a runtime starts, and how it ends: by request, at the exit of the process, or not at all in a
// child of fork.

#include "runtime/lifecycle/lifecycle.hpp"

#include "actors/directory/directory.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/lifecycle/settings.hpp"
#include "runtime/reports/reports.hpp"

#include <pthread.h>

#include <cstdlib>
#include <thread>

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

/// Each step covers every device before the next begins, because one device's commands can use
/// another's host memory. A step fails only if its actor dies in it.
void stop(runtime_state& state) {
  const auto devices = ask_and_wait<close_directory>(state.directory);
  state.planning_ends.request_stop();
  state.planner.close();

  std::vector<future<void>> closing;
  for (device_state* device : devices) {
    auto [answer, closed] = state.make_promise<void>();
    device->actor.send(close_streams{std::move(answer)});
    closing.push_back(std::move(closed));
  }
  for (const future<void>& closed : closing)
    closed.wait();

  // The continuations of the last commands may still read their buffers.
  ask<void>([&](promise<void> reached) {
    state.continuations->send([reached = std::move(reached)]() mutable { reached.succeed(); });
  });

  save_any_recording(state);

  bool buffers_are_counted = true;
  for (device_state* device : devices) {
    if (!device->callers.close())
      device->callers_left.wait();
    const future<void> freed = ask<void>(
        [&](promise<void> answer) { device->release.send(close_memory{std::move(answer)}); });
    buffers_are_counted = buffers_are_counted && freed.error() == nullptr;
  }

  for (device_state* device : devices) {
    device->release.close();
    device->actor.close();
    device->reaper.close();
  }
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

/// Whether the host has left a capture open, which nothing will end now.
bool is_left_capturing(runtime_state& runtime) {
  bool found = false;
  runtime.devices.for_each([&](device_state& device) {
    device.streams.for_each([&](stream_state& stream) {
      if (found || !stream.has_host_launches() || stream.handle_count() == 0)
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

void shut_down_at_exit() {
  if (must_not_wait())
    return; // A task has called `exit`, and a shutdown would wait for that task.
  registry().for_each([](registry_slot& each) {
    const auto runtime = each.occupant();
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
    shut_down_before_exit_of(typeid(runtime_state).hash_code());
    std::thread{[runtime] { stop(*runtime); }}.detach();
  }
}

void shut_down_for_exit(const std::shared_ptr<runtime_state>& runtime) noexcept {
  if (runtime->is_inherited() || runtime->stopping.is_set() || !is_left_capturing(*runtime))
    shut_down(runtime);
  else
    save_any_recording(*runtime);
}

void shut_down_before_exit_of(std::size_t key) {
  static auto* const keys = new append_only_list<std::size_t>;
  if (keys->find([key](std::size_t known) { return known == key; }) != nullptr)
    return;
  std::atexit(shut_down_at_exit);
  keys->emplace(key);
}

} // namespace troupe::detail
