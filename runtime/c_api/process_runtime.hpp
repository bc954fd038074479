#pragma once

// The one runtime behind troupe.h, and the devices that are open in it. None of this is ever
// destroyed, since frees arrive from other libraries' exit handlers.

#include "actors/sync/append_only_list.hpp"
#include "actors/sync/flag.hpp"
#include "runtime/c_api/pointer_device.hpp"
#include "troupe/detail/shared_runtime.hpp"
#include "troupe/troupe.h"

struct troupe_device : troupe::detail::pointer_device {
  using pointer_device::pointer_device;

  troupe::place where = handle().place();
  troupe::detail::flag serves_torch; ///< Set once its peers can reach what the hooks allocate.
};

namespace troupe::detail {

/// What `troupe_shutdown` does.
void shut_down_process_runtime();

/// The device's one handle, which is made if it is new.
troupe_device& handle_for(device opened);

append_only_list<troupe_device>& open_devices();

/// Null unless it is open.
troupe_device* find_open(place where);

/// Keeps a buffer of `owner` for a stream of any open device of that kind. A region's is kept
/// resident too, for the streams of `owner` alone.
void record_use(troupe_device& owner, const buffer& used, void* native);

} // namespace troupe::detail
