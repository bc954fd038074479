#include "runtime/c_api/process_runtime.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/lifecycle/lifecycle.hpp"

#include <cstdlib>

namespace troupe::detail {

namespace {

flag has_started;

/// Only the call that starts it calls `settings`.
runtime& start_once(const std::function<config()>& settings) {
  static runtime* const only = [&] {
    auto* started = new runtime{settings()};
    static runtime_state& state = handle_access::state_of(*started);
    std::atexit([] { shut_down_for_exit(state.shared_from_this()); });
    has_started.set();
    return started;
  }();
  return *only;
}

} // namespace

runtime& process_runtime() {
  return start_once([] { return config::from_env(); });
}

bool start_process_runtime(const config& settings) {
  bool is_new = false;
  start_once([&] {
    is_new = true;
    return settings;
  });
  return is_new;
}

void shut_down_process_runtime() {
  if (!has_started.is_set())
    return;
  runtime_state& state = handle_access::state_of(process_runtime());
  const bool announced = state.devices.find([](const device_state& each) {
    return each.host_is_capturing();
  }) != nullptr;
  if (!state.stopping.is_set() && (announced || is_capturing(state)))
    throw error{errc::not_supported, "cannot shut down during a capture"};
  state.keeps_live_memory.set();
  process_runtime().shutdown();
}

troupe_device& handle_for(device opened) {
  const place where = opened.place();
  return open_devices().add_unless(
      [where](const troupe_device& each) { return each.where == where; },
      std::make_shared<troupe_device>(std::move(opened)));
}

append_only_list<troupe_device>& open_devices() {
  static auto* const all = new append_only_list<troupe_device>;
  return *all;
}

troupe_device* find_open(place where) {
  return open_devices().find([where](const troupe_device& each) { return each.where == where; });
}

// A stream's handle does not say which device it belongs to.
void record_use(troupe_device& owner, const buffer& used, void* native) {
  if (owner.is_paged(used.data())) // Reads wait for no other, and the hold says what changes.
    return owner.keep_held_for(read(used), native);

  const auto is_sibling = [&](const troupe_device& other) {
    return &other != &owner && other.where.kind == owner.where.kind;
  };
  if (native == nullptr) { // Each device has one by that name.
    return open_devices().for_each([&](troupe_device& each) {
      if (&each == &owner || is_sibling(each))
        each.keep_for(used, native);
    });
  }

  troupe_device* user =
      owner.knows(native) ? &owner : open_devices().find([&](troupe_device& other) {
        return is_sibling(other) && other.knows(native);
      });
  if (user != nullptr)
    return user->keep_for(used, native);

  const auto adopts = [&](troupe_device& other) {
    try {
      other.keep_for(used, native);
      return true;
    } catch (const error&) {
      return false;
    }
  };
  try {
    owner.keep_for(used, native);
  } catch (const error&) {
    if (open_devices().find(
            [&](troupe_device& other) { return is_sibling(other) && adopts(other); }) == nullptr)
      throw;
  }
}

} // namespace troupe::detail
