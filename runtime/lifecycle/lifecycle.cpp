// How a runtime ends: by request, at the exit of the process, or not at all in a child of fork.

#include "runtime/lifecycle/lifecycle.hpp"

#include "runtime/commands/inline_task.hpp"
#include "runtime/reports/reports.hpp"

#include <pthread.h>

#include <cstdlib>
#include <thread>

namespace troupe::detail {
namespace {

/// A list that any thread may add to. It is never freed, since exit handlers walk it.
template <class T>
class roster {
public:
  template <class... Args>
  void add(Args&&... args) {
    auto* added = new node{{std::forward<Args>(args)...}, newest_};
    while (!newest_.compare_exchange_weak(added->older, added)) {
    }
  }

  template <class Predicate>
  bool any(Predicate wanted) const {
    node* at = newest_;
    while (at != nullptr && !wanted(at->value))
      at = at->older;
    return at != nullptr;
  }

private:
  struct node {
    T value;
    node* older;
  };

  std::atomic<node*> newest_{nullptr};
};

/// Knows one runtime, and another when that has gone. Whoever finds it in use passes it by.
struct seat {
  bool offer_to(const std::shared_ptr<runtime_state>& newcomer) {
    if (in_use.test_and_set())
      return false;
    const bool vacant = runtime.expired();
    if (vacant)
      runtime = newcomer;
    in_use.clear();
    return vacant;
  }

  std::shared_ptr<runtime_state> occupant() {
    if (in_use.test_and_set())
      return nullptr;
    auto found = runtime.lock();
    in_use.clear();
    return found;
  }

  std::weak_ptr<runtime_state> runtime;
  std::atomic_flag in_use{};
};

constinit roster<seat> seats;
constinit roster<std::size_t> exit_keys;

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
      if (found || !stream.direct || stream.handle_count() == 0)
        return;
      try {
        const device_guard here{device};
        found = device.driver->is_capturing(stream.published_native);
      } catch (const error&) { // The device is lost or shut down, and its captures with it.
      }
    });
  });
  return found;
}

void shut_down_at_exit() {
  if (must_not_wait())
    return; // A task has called `exit`, and a shutdown would wait for that task.
  seats.any([](seat& each) {
    const auto runtime = each.occupant();
    if (runtime && (runtime->stopping.test() || has_gpu(*runtime)))
      shut_down_for_exit(runtime);
    else if (runtime && !runtime->is_inherited())
      save_any_recording(*runtime);
    return false;
  });
}

} // namespace

void enrol(const std::shared_ptr<runtime_state>& runtime) {
  [[maybe_unused]] static const int counting_forks =
      pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
  if (!seats.any([&](seat& each) { return each.offer_to(runtime); }))
    seats.add(runtime);
}

void shut_down(const std::shared_ptr<runtime_state>& runtime) noexcept {
  if (runtime->born.inherited())
    return runtime->outlive_orphans(false); // Its destructor would wait for the parent's threads.

  const bool first = !runtime->stopping.test_and_set();
  if (!must_not_wait())
    return first ? stop(*runtime) : runtime->stopped.await_answer();

  // An actor or a task cannot wait for its own end, but the process should.
  if (first) {
    shut_down_before_exit_of(typeid(runtime_state).hash_code());
    std::thread{[runtime] { stop(*runtime); }}.detach();
  }
}

void shut_down_for_exit(const std::shared_ptr<runtime_state>& runtime) noexcept {
  if (runtime->is_inherited() || runtime->stopping.test() || !is_left_capturing(*runtime))
    shut_down(runtime);
  else
    save_any_recording(*runtime);
}

void shut_down_before_exit_of(std::size_t key) {
  if (exit_keys.any([key](std::size_t known) { return known == key; }))
    return;
  std::atexit(shut_down_at_exit);
  exit_keys.add(key);
}

} // namespace troupe::detail
