#include "runtime/c_api/process_runtime.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/lifecycle/lifecycle.hpp"

#include <cstdlib>

namespace troupe::detail {
namespace {

constinit std::atomic<troupe_device*> newest_handle{nullptr};

} // namespace

runtime& process_runtime() {
  static runtime* const only = [] {
    auto* started = new runtime{config::from_env()};
    static runtime_state& state = handle_access::state_of(*started);
    std::atexit([] { shut_down_for_exit(state.shared_from_this()); });
    return started;
  }();
  return *only;
}

troupe_device& handle_for(device opened) {
  auto made = std::make_unique<troupe_device>(std::move(opened));
  made->older = newest_handle;
  do {
    if (troupe_device* known = find_open(made->where, made->older))
      return *known;
  } while (!newest_handle.compare_exchange_weak(made->older, made.get()));
  return *made.release();
}

troupe_device* newest_device() noexcept {
  return newest_handle;
}

troupe_device* find_open(place where, troupe_device* newest) {
  return find_device([where](const troupe_device& each) { return each.where == where; }, newest);
}

// A stream's handle does not say which device it belongs to.
void record_use(troupe_device& owner, const buffer& used, void* native) {
  const auto is_sibling = [&](const troupe_device& other) {
    return &other != &owner && other.where.kind == owner.where.kind;
  };
  if (native == nullptr) { // Each device has one by that name.
    for (troupe_device* each = newest_device(); each != nullptr; each = each->older)
      if (each == &owner || is_sibling(*each))
        each->keep_for(used, native);
    return;
  }

  troupe_device* user = owner.knows(native) ? &owner : find_device([&](troupe_device& other) {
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
    if (find_device([&](troupe_device& other) { return is_sibling(other) && adopts(other); }) ==
        nullptr)
      throw;
  }
}

} // namespace troupe::detail
