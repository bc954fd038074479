// The functions that XRE 4 has, for every generation of card.

#include "tests/doubles/xpu/xpu_call.hpp"

#include <array>

using namespace troupe::sim;
using namespace troupe::sim::xpu;

namespace {

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr std::size_t l3_page_bytes = 4096;
constexpr std::size_t bank_bytes = 4096 * mib;
constexpr int first_simulator = 64;
constexpr int no_host_memory = 706;
constexpr int revoked_event = 720;

struct model {
  std::uint64_t number;
  std::uint64_t clusters;
  std::size_t l3_bytes;
  std::size_t reserved_l3_bytes;
};

const model& installed_model() {
  static constexpr std::array models{model{0, 4, 16 * mib, l3_page_bytes},
                                     model{2, 8, 64 * mib, l3_page_bytes},
                                     model{300, 12, 96 * mib, 0}};
  return models.at(static_cast<std::size_t>(installed().generation));
}

bool is(generation cards) {
  return installed().generation == cards;
}

std::size_t l3_pages(std::size_t bytes) {
  return (bytes + l3_page_bytes - 1) / l3_page_bytes;
}

/// Whether this thread chose its device by the id of its simulator.
thread_local bool simulating = false;

} // namespace

int xpu_device_count(int* count) {
  return perform(__func__, [&](call& current) { *count = current.settings().device_count; });
}

int xpu_current_device(int* device) {
  return perform(__func__, [&](call& current) {
    const std::optional<int> chosen = current.chosen_device();
    *device = chosen ? *chosen + (simulating ? first_simulator : 0) : 0;
  });
}

int xpu_set_device(int device) {
  return perform(__func__, [&](call& current) {
    current.set_device(device >= first_simulator ? device - first_simulator : device);
    simulating = device >= first_simulator;
  });
}

int xpu_device_get_attr(std::uint64_t* value, XPUDeviceAttr wanted, int device) {
  return perform(__func__, [&](call& current) {
    current.check_device(device);
    const std::map<XPUDeviceAttr, std::uint64_t> known{
        {XPUATTR_MODEL, installed_model().number},
        {XPUATTR_MEM_MAIN_CAPACITY, current.settings().memory_bytes},
        {XPUATTR_MEM_L3_CAPACITY, installed_model().l3_bytes},
        {XPUATTR_NUM_CLUSTER, installed_model().clusters}};
    if (!known.contains(wanted))
      refuse("the stand-in does not know this attribute");
    *value = known.at(wanted);
  });
}

int xpu_get_driver_version(std::uint32_t* major, std::uint32_t* minor) {
  return perform(__func__, [&](call&) {
    *major = is(generation::kl3) ? 5 : 4;
    *minor = is(generation::kl3) ? 2 : 31;
  });
}

int xpu_get_runtime_version(std::uint32_t* major, std::uint32_t* minor) {
  return perform(__func__, [&](call&) {
    *major = is(generation::kl3) ? 5 : 4;
    *minor = is(generation::kl3) ? 0 : 33;
  });
}

int xpu_malloc(void** pointer, std::uint64_t bytes, XPUMemoryKind kind) {
  return perform(__func__, [&](call& current) {
    const int device = current.working_device();
    const bool l3 = kind == XPU_MEM_L3;
    if (bytes == 0)
      refuse("the size is zero");
    if (!l3 && kind != XPU_MEM_MAIN && (kind != XPU_MEM_MAIN_KL2_HUGE || !is(generation::kl2)))
      refuse("this card has no such kind of memory");
    if (kind == XPU_MEM_MAIN && is(generation::kl2) && bytes > bank_bytes)
      fail(reason::out_of_memory);
    const std::size_t l3_bytes = installed_model().l3_bytes - installed_model().reserved_l3_bytes;
    if (l3 && (bytes > l3_bytes ||
               l3_pages(installed().l3_in_use(device)) + l3_pages(bytes) > l3_pages(l3_bytes)))
      fail(reason::out_of_memory);

    const address begin = current.allocate(memory_kind::device, bytes);
    installed().allocations[begin] = {bytes_at(begin, bytes), device, l3};
    *pointer = pointer_to(begin);
  });
}

// The driver waits for no stream, so a free under queued work is reported. The library might wait
// all the same, so this does.
int xpu_free(void* pointer) {
  return perform(__func__, [&](call& current) {
    check_owner(pointer, current.current_device());
    installed().allocations.erase(address_of(pointer));
    current.free(memory_kind::device, address_of(pointer));
  });
}

int xpu_host_alloc(void** pointer, std::uint64_t bytes, unsigned flags) {
  return perform(__func__, [&](call& current) {
    if (bytes == 0 || flags != 0)
      refuse("the size is zero, or the flags are not");
    if (is(generation::kl1))
      fail(reason::broken, no_host_memory);
    *pointer = pointer_to(current.allocate(memory_kind::pinned, bytes, true));
  });
}

int xpu_host_free(void* pointer) {
  return perform(__func__,
                 [&](call& current) { current.free(memory_kind::pinned, address_of(pointer)); });
}

int xpu_memcpy(void* to, const void* from, std::uint64_t bytes, XPUMemcpyKind kind) {
  return perform(__func__, [&](call& current) {
    const range source = bytes_at(address_of(from), bytes);
    check_ends(current, to, source, kind);
    current.copy_at_once(address_of(to), source);
  });
}

int xpu_memcpy_peer(int to_device, void* to, int from_device, const void* from,
                    std::uint64_t bytes) {
  return perform(__func__, [&](call& current) {
    if (is(generation::kl1) || !current.settings().peer_access)
      fail(reason::not_supported);
    check_owner(to, to_device);
    check_owner(from, from_device);
    current.copy_at_once(address_of(to), bytes_at(address_of(from), bytes));
  });
}

// Nothing says that a stream is ordered against the default one, so none is.
int xpu_stream_create(XPUStream* stream) {
  return perform(__func__,
                 [&](call& current) { *stream = current.create_stream({.blocking = false}); });
}

int xpu_stream_destroy(XPUStream stream) {
  return perform(__func__, [&](call& current) {
    installed().failed_streams.erase(stream);
    current.destroy_stream(stream);
  });
}

int xpu_wait(XPUStream stream) {
  return perform(__func__, [&](call& current) {
    current.synchronize_stream(working_stream(current, stream));
  });
}

int xpu_event_create(XPUEvent* event) {
  return perform(__func__, [&](call& current) {
    if (is(generation::kl1))
      fail(reason::not_supported);
    *event = current.create_event(true);
    installed().events[*event] = {current.current_device()};
  });
}

int xpu_event_destroy(XPUEvent event) {
  return perform(__func__, [&](call& current) {
    own_event(current, event);
    installed().events.erase(event);
    current.destroy_event(event);
  });
}

int xpu_event_record(XPUEvent event, XPUStream stream) {
  return perform(__func__, [&](call& current) {
    void* named = working_stream(current, stream);
    try {
      if (own_event(current, event).recorded_on)
        current.query_event(event);
    } catch (const outcome& asked) {
      if (asked.why != reason::not_ready)
        throw;
      current.report("the event is still pending, so a wait for it now covers both records");
    }
    current.record(event, named);
    own_event(current, event).recorded_on = stream;
  });
}

int xpu_stream_wait_event(XPUStream stream, XPUEvent event) {
  return perform(__func__, [&](call& current) {
    void* named = working_stream(current, stream);
    if (!own_event(current, event).recorded_on)
      refuse("the event was never recorded");
    current.order_after(named, event);
  });
}

int xpu_event_wait(XPUEvent event) {
  return perform(__func__, [&](call& current) {
    const std::optional<void*> stream = own_event(current, event).recorded_on;
    current.synchronize_event(event);
    if (stream && installed().failed_streams.contains(*stream))
      fail(reason::lost, revoked_event);
  });
}
