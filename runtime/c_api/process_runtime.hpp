#pragma once

// The one runtime behind troupe.h, and the devices that are open in it. None of this is ever
// destroyed, since frees arrive from other libraries' exit handlers.

#include "runtime/c_api/pointer_device.hpp"
#include "troupe/runtime.hpp"
#include "troupe/troupe.h"

#include <atomic>

struct troupe_device : troupe::detail::pointer_device {
  using pointer_device::pointer_device;

  troupe::place where = handle().place();
  troupe_device* older = nullptr;
  std::atomic<bool> serves_torch{false}; ///< Set once its peers can reach what the hooks allocate.
};

namespace troupe::detail {

/// Starts it from the environment, at the first call.
runtime& process_runtime();

/// The device's one handle, which is made if it is new.
troupe_device& handle_for(device opened);

/// The head of the list of handles, which only grows. Null if there is none.
troupe_device* newest_device() noexcept;

template <class Predicate>
troupe_device* find_device(Predicate wanted, troupe_device* at = newest_device()) {
  while (at != nullptr && !wanted(*at))
    at = at->older;
  return at;
}

troupe_device* find_open(place where, troupe_device* newest = newest_device());

/// Keeps a buffer of `owner` for a stream of any open device of that kind.
void record_use(troupe_device& owner, const buffer& used, void* native);

} // namespace troupe::detail
