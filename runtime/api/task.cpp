#include "troupe/task.hpp"

#include "actors/shared/driver_retry.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/lifecycle/lifecycle.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/clearing.hpp"

namespace troupe {
namespace {

using detail::handle_access;
using detail::task_state;

buffer allocate_for(task_state& task, std::size_t bytes, detail::allocation_options options) {
  refuse_allocation_outside_pool(task.stream);
  if (task.capture == nullptr)
    return handle_access::make_buffer(*detail::allocate(*task.stream.scratch, bytes, options));
  return handle_access::make_buffer(
      *detail::allocate(task.capture->heap(), bytes, {.admitted = true}));
}

/// Keeps the memory from its heap until the device is done with the task. On the CPU the work
/// ends with the body, and a graph's memory stays in its pool.
void keep_for_task(const task_state& task, const buffer& used) {
  if (task.capture != nullptr || !task.stream.device.driver->traits().asynchronous)
    return;
  detail::block& kept = *handle_access::block_of(used);
  kept.users.raise(task.work.result->command);
  if (kept.purpose == detail::block_purpose::work)
    kept.born_in = task.work.result->command.number;
}

/// Notes which other resources the new one asks for, since it may keep pointers to them.
detail::resource create(task& first_user, const detail::resource_kind& kind) {
  detail::resource made{kind, {nullptr, kind.destroy}};
  auto& asked_for = handle_access::state_of(first_user).asked_for;
  auto* const outer = std::exchange(asked_for, &made.built_on);
  try {
    made.object.reset(kind.create(first_user));
  } catch (...) {
    asked_for = outer;
    throw;
  }
  asked_for = outer;
  return made;
}

void add_resource(task& first_user, const detail::resource_kind& kind) {
  task_state& task = handle_access::state_of(first_user);
  detail::resource made = create(first_user, kind);
  if (task.stream.device.driver->traits().asynchronous)
    detail::shut_down_before_exit_of(kind.type->hash_code());
  try {
    kind.bind(made.object.get(), first_user.native_stream());
  } catch (...) {
    task.stream.device.reaper.send(detail::job{[unbound = std::move(made)] {}});
    throw;
  }
  task.resources.objects.push_back(std::move(made));
  task.stream.publish(task.resources);
}

/// A library that cannot get memory for a handle does not always say so. It may report that it is
/// not initialised, or an internal error, or nothing at all.
bool may_lack_memory(const std::exception& why) noexcept {
  const auto* own = dynamic_cast<const error*>(&why);
  if (own == nullptr)
    return dynamic_cast<const std::bad_alloc*>(&why) != nullptr;
  return own->code() == errc::out_of_memory || own->code() == errc::driver_failed;
}

/// An attempt that fails may leave its error on the thread, which would fail the task after all.
void add_resource_or_retry(task& first_user, const detail::resource_kind& kind) {
  detail::device_state& device = handle_access::state_of(first_user).stream.device;
  const bool had_error = device.driver->peek_launch_error() != 0;
  bool is_retry = false;
  const auto attempt = [&] {
    if (std::exchange(is_retry, true) && !had_error)
      (void)device.driver->take_launch_error();
    add_resource(first_user, kind);
  };
  retry_throwing(device, attempt, may_lack_memory);
}

} // namespace

void detail::check_launches_with(task& running, void (*check)(), bool error_pending) noexcept {
  if (!error_pending || on_actor_thread())
    handle_access::state_of(running).hosts_check = check;
}

place task::place() const noexcept {
  return state_.stream.device.where;
}

device task::device() const {
  return handle_access::make_device(state_.stream.device);
}

void* task::native_stream() const noexcept {
  return state_.stream.facts.native;
}

bool task::stop_requested() const noexcept {
  return state_.saw_stop = state_.work.terms && state_.work.terms->reason_to_stop();
}

void* task::temporary(std::size_t bytes) {
  if (bytes == 0)
    return nullptr;
  const detail::allocation_options options = for_work_of(state_);
  const buffer& scratch = state_.temporaries.emplace_back(allocate_for(state_, bytes, options));
  if (options.charged.credit != nullptr)
    options.charged.credit->take_over_temporary(*handle_access::block_of(scratch));
  keep_for_task(state_, scratch);
  return scratch.data();
}

void* task::workspace(std::size_t bytes) {
  buffer& current =
      state_.capture != nullptr ? state_.capture->workspace : state_.resources.workspace;
  if (current.size() < bytes) {
    buffer larger = allocate_for(state_, bytes, {.admitted = true});
    if (current)
      keep_for_task(state_, state_.outgrown_workspaces.emplace_back(std::move(current)));
    current = std::move(larger);
    state_.stream.publish(state_.resources);
  }
  if (detail::block* shared = handle_access::block_of(current))
    clear_scratch(state_, shared->memory, shared->tenants);
  return current.data();
}

allocator task::allocator() const {
  return troupe::allocator{{state_.stream.device.runtime.shared_from_this(), &state_.stream}};
}

void* task::resource(const detail::resource_kind& kind) {
  if (state_.asked_for != nullptr)
    state_.asked_for->push_back(kind.type);
  if (void* found = state_.resources.find(*kind.type))
    return found;

  const auto make = [&] { add_resource_or_retry(*this, kind); };
  if (state_.capture != nullptr)
    state_.capture->suspend_for(make);
  else
    make();
  return state_.resources.objects.back().object.get();
}

} // namespace troupe
