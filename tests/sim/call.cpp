// How a call begins and ends, and which device it is for.

#include "tests/sim/call.hpp"

#include "tests/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {
namespace {

struct thread_state {
  std::uint64_t restarts =
      0; ///< Tells state from before a reset, which cannot reach other threads.
  std::optional<int> device{};
  int last_error = 0;
};

thread_local thread_state this_thread;

} // namespace

outcome call::perform(const char* function, const std::function<void(call&)>& body) {
  call current{function};
  try {
    current.enter();
    body(current);
    return {};
  } catch (const outcome& failure) {
    if (!failure.misuse.empty())
      current.report(failure.misuse);
    return failure;
  }
}

call::call(const char* function)
    : function_(function), machine_(machine::instance()), lock_(machine_.mutex),
      world_(*machine_.world) {
  if (this_thread.restarts != machine_.restarts)
    this_thread = {machine_.restarts};
}

void call::enter() {
  function_state& function = world_.function(function_);
  ++function.calls;
  machine_.called.notify_all();
  if (const auto planned = function.failures.extract(function.calls))
    fail(reason::planned, planned.mapped());
  if (scheduler::in_host_function())
    refuse("a host function must not call the driver", reason::not_permitted);
}

void call::report(std::string_view misuse) {
  world_.violations.push_back(fmt::format("{}: {}", function_, misuse));
}

const settings& call::settings() const {
  return world_.settings;
}

void call::check_device(int device) const {
  if (device < 0 || device >= world_.settings.device_count)
    fail(reason::invalid_device);
}

void call::set_device(int device) {
  check_device(device);
  this_thread.device = device;
  world_.device(device).touched = true;
}

std::optional<int> call::chosen_device() const {
  return this_thread.device;
}

std::optional<int> call::fault() const {
  return this_thread.device ? world_.device(*this_thread.device).fault : std::nullopt;
}

int& call::last_error() {
  return this_thread.last_error;
}

int call::current_device() {
  if (!this_thread.device) {
    set_device(0);
    report("this thread never chose a device");
  }
  return *this_thread.device;
}

int call::working_device() {
  const int device = current_device();
  fail_if_lost(device);
  return device;
}

void call::fail_if_lost(int device) const {
  if (const auto code = world_.device(device).fault)
    fail(reason::lost, *code);
}

void call::give_back(const std::function<void()>& release) {
  const int device = current_device();
  try {
    release();
  } catch (const outcome&) {
    // Once the device is lost, a program cannot know what it still holds, and is not to blame.
    fail_if_lost(device);
    throw;
  }
  fail_if_lost(device);
}

} // namespace troupe::sim
