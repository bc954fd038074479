#pragma once

#include "troupe/caf/compat.hpp"
#include "troupe/caf/messages.hpp"

#include <string>
#include <vector>

namespace troupe {

/// A device, in this process or another. It handles each client's requests in order, so a client
/// need not wait for one answer before it asks again. It answers each once, perhaps with an error.
///
/// When a client ends or its connection does, its waits are cancelled, its tasks that have not
/// begun are skipped, and its buffers are dropped. The actor itself ends with `device_lost` or
/// `shut_down` as its device does, and otherwise when its last handle has gone.
using device_actor = caf::typed_actor<compat::replies<msg::allocate, std::vector<buffer_id>>, //
                                      compat::replies<msg::upload, void>,                     //
                                      compat::replies<msg::run, void>,                        //
                                      compat::replies<msg::download, std::string>,            //
                                      compat::replies<msg::release, void>,                    //
                                      compat::replies<msg::reserve, void>,                    //
                                      compat::replies<msg::resize, void>,                     //
                                      compat::replies<msg::pressure, pressure_report>,        //
                                      compat::replies<msg::report, device_report>>;

/// What a process publishes, so that others can find its devices.
using node_actor = caf::typed_actor<compat::replies<msg::devices, std::vector<device_actor>>>;

} // namespace troupe

// troupe takes the type ids from 9000 to 9199.
CAF_BEGIN_TYPE_ID_BLOCK(troupe, 9000)
CAF_ADD_TYPE_ID(troupe, (troupe::errc))
CAF_ADD_TYPE_ID(troupe, (troupe::buffer_id))
CAF_ADD_TYPE_ID(troupe, (std::vector<troupe::buffer_id>))
CAF_ADD_TYPE_ID(troupe, (troupe::device_report))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::allocate))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::upload))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::run))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::download))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::release))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::report))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::devices))
CAF_ADD_TYPE_ID(troupe, (troupe::device_actor))
CAF_ADD_TYPE_ID(troupe, (std::vector<troupe::device_actor>))
CAF_ADD_TYPE_ID(troupe, (troupe::node_actor))
CAF_ADD_TYPE_ID(troupe, (troupe::pressure_report))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::reserve))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::resize))
CAF_ADD_TYPE_ID(troupe, (troupe::msg::pressure))
CAF_END_TYPE_ID_BLOCK(troupe)

namespace troupe {

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, buffer_id& x) {
  return compat::inspect_fields(visit, x, compat::field{"value", x.value});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, device_report& x) {
  using compat::field;
  return compat::inspect_fields(
      visit, x, field{"device", x.device}, field{"tasks", x.tasks},
      field{"limit_bytes", x.limit_bytes}, field{"client_limit_bytes", x.client_limit_bytes},
      field{"live_bytes", x.live_bytes}, field{"free_bytes", x.free_bytes},
      field{"waiters", x.waiters}, field{"streams", x.streams},
      field{"unfinished_tasks", x.unfinished_tasks}, field{"clients", x.clients},
      field{"guaranteed_bytes", x.guaranteed_bytes});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, pressure_report& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"bytes_short", x.bytes_short},
                                field{"over_budget", x.over_budget}, field{"is_own", x.is_own});
}

namespace msg {

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, allocate& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"sizes", x.sizes},
                                field<std::chrono::nanoseconds>{"timeout", x.timeout},
                                field{"priority", x.priority});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, upload& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"to", x.to}, field{"offset", x.offset},
                                field{"bytes", x.bytes});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, run& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"task", x.task}, field{"buffers", x.buffers},
                                field{"argument", x.argument});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, download& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"from", x.from}, field{"offset", x.offset},
                                field{"size", x.size});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, release& x) {
  return compat::inspect_fields(visit, x, compat::field{"buffers", x.buffers});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, reserve& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"bytes", x.bytes},
                                field<std::chrono::nanoseconds>{"timeout", x.timeout},
                                field{"priority", x.priority});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, resize& x) {
  using compat::field;
  return compat::inspect_fields(visit, x, field{"bytes", x.bytes},
                                field<std::chrono::nanoseconds>{"timeout", x.timeout},
                                field{"priority", x.priority});
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, pressure& x) {
  return compat::inspect_fields(visit, x);
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, report& x) {
  return compat::inspect_fields(visit, x);
}

template <class Inspector>
compat::inspected<Inspector> inspect(Inspector& visit, devices& x) {
  return compat::inspect_fields(visit, x);
}

} // namespace msg
} // namespace troupe
