// How a call begins and ends, and which device it is for.

#include "tests/doubles/sim/call.hpp"

#include "tests/doubles/sim/machine.hpp"

#include <pthread.h>
#include <spdlog/fmt/fmt.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace troupe::sim {
namespace {

constexpr std::size_t longest_thread_name = 15;

std::string thread_name() {
  std::array<char, longest_thread_name + 1> buffer{};
  pthread_getname_np(pthread_self(), buffer.data(), buffer.size());
  return buffer.data();
}

} // namespace

outcome call::perform(const char* function, const std::function<void(call&)>& body,
                      const void* exclusive) {
  call current{function, exclusive};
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

call::call(const char* function, const void* exclusive)
    : function_(function), exclusive_(exclusive), machine_(machine::instance()),
      lock_(machine_.mutex), world_(*machine_.world), thread_(machine_.this_thread()),
      counts_(world_.function(function)) {
  ++counts_.inside;
  if (exclusive_ != nullptr)
    world_.occupied.insert(exclusive_);
}

call::~call() {
  --counts_.inside;
  if (exclusive_ != nullptr)
    world_.occupied.erase(world_.occupied.find(exclusive_));
}

void call::enter() {
  const std::uint64_t number = ++counts_.calls;
  ++world_.total_calls;
  machine_.called.notify_all();
  if (exclusive_ != nullptr) {
    if (world_.occupied.count(exclusive_) > 1)
      report("another thread is using the handle");
    linger();
  }
  machine_.called.wait(lock_, [this] { return !counts_.held; });
  if (const auto planned = counts_.failures.extract(number))
    fail(reason::planned, planned.mapped());
  spring_ambush();
  if (scheduler::in_host_function())
    refuse("a host function must not call the driver", reason::not_permitted);
}

void call::spring_ambush() {
  ambush& plan = world_.ambush;
  if (plan.countdown == 0 || thread_.spared != 0 || (!plan.code && !on_runtime_thread()) ||
      --plan.countdown != 0)
    return;
  plan.struck = {function_, thread_name(), world_.memory.inaccessible_pages()};
  if (plan.code)
    fail(reason::planned, *plan.code);
  throw std::runtime_error{fmt::format("{} was planned to throw", function_)};
}

void call::linger() {
  lock_.unlock();
  std::this_thread::yield();
  lock_.lock();
}

bool call::on_runtime_thread() {
  const std::string name = thread_name();
  // A thread that nobody named is called after its program, which may have the prefix too.
  const std::string_view program = program_invocation_short_name;
  return name.starts_with("troupe-") && name != program.substr(0, longest_thread_name);
}

bool call::strict() const {
  return !world_.settings.lenient || on_runtime_thread();
}

void call::initialize() {
  static std::atomic<bool> unloading = false;
  [[maybe_unused]] static const int registered = std::atexit([] { unloading = true; });
  if (unloading)
    fail(reason::unloading);
  if (world_.settings.start_error != 0)
    fail(reason::broken, world_.settings.start_error);
  if (world_.forked)
    refuse("the process was forked after the driver had started", reason::forked);
  world_.initialized = true;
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

int call::physical_number(int device) const {
  return world_.device(device).physical_number;
}

void call::set_device(int device) {
  check_device(device);
  if (device == 0 && thread_.told_device_zero && thread_.device() && !world_.device(0).touched &&
      strict())
    report("restoring device 0, which this thread never chose, creates a context there");
  thread_.depth = std::max<std::size_t>(thread_.depth, 1);
  thread_.contexts.at(thread_.depth - 1) = device;
  world_.device(device).touched = true;
}

int call::get_device() {
  thread_.told_device_zero |= !thread_.device();
  return thread_.device().value_or(0);
}

std::optional<int> call::chosen_device() const {
  return thread_.device();
}

bool call::has_context(int device) const {
  check_device(device);
  return world_.device(device).touched;
}

void call::push_context(int device) {
  if (device < 0 || device >= world_.settings.device_count || !world_.device(device).touched)
    refuse("that is not a context", reason::invalid_context);
  if (thread_.depth == thread_.contexts.size())
    refuse("this thread keeps pushing contexts that it does not pop");
  thread_.contexts.at(thread_.depth++) = device;
}

int call::pop_context() {
  if (thread_.depth == 0)
    refuse("this thread has no context to pop", reason::invalid_context);
  return thread_.contexts.at(--thread_.depth);
}

std::optional<int> call::fault() const {
  const auto device = thread_.device();
  return device ? world_.device(*device).fault : std::nullopt;
}

void call::set_last_error(int code) {
  machine& the = machine::instance();
  const std::lock_guard held{the.mutex};
  the.this_thread().last_error = code;
}

void call::lose_chosen_device(int code) {
  machine& the = machine::instance();
  const std::lock_guard held{the.mutex};
  if (const auto device = the.this_thread().device())
    the.lose(*device, code);
}

int& call::last_error() {
  return thread_.last_error;
}

int call::current_device() {
  if (!thread_.device()) {
    set_device(0);
    if (strict())
      report("this thread never chose a device");
  }
  return *thread_.device();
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
