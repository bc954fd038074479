// What XRE 5 adds. It is a library of its own, so that XRE 4 really lacks these symbols.

#include "tests/doubles/xpu/xpu_call.hpp"

using namespace troupe::sim;
using namespace troupe::sim::xpu;

// Nothing says whether it blocks on pageable memory, so it does.
int xpu_memcpy_async(void* to, const void* from, std::uint64_t bytes, XPUMemcpyKind kind,
                     XPUStream stream) {
  return perform(__func__, [&](call& current) {
    const range source = bytes_at(address_of(from), bytes);
    check_ends(current, to, source, kind);
    current.copy(working_stream(current, stream), address_of(to), source);
  });
}

int xpu_event_query(XPUEvent event) {
  return perform(__func__, [&](call& current) {
    own_event(current, event);
    current.query_event(event);
  });
}
