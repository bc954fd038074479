// The calls that allocate, map and free.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

namespace troupe::sim {

std::size_t call::free_bytes() {
  return world_.settings.memory_bytes - world_.memory.in_use(working_device()).device_bytes;
}

address call::allocate(memory_kind kind, std::size_t bytes, bool portable) {
  const int device = working_device();
  unsafe_in_capture();
  return bytes == 0 ? 0 : world_.memory.allocate(kind, device, bytes, portable);
}

void call::free(memory_kind kind, address begin) {
  give_back([&] {
    if (begin == 0)
      return;
    const memory::segment freed = world_.memory.segment_at(kind, begin);
    if (strict())
      report_if_in_use(freed.bytes); // The wait would hide it, and a driver does not promise one.
    await_devices({freed.device, current_device()});
    world_.memory.free(kind, begin);
    discard(freed.bytes);
    take_from_graphs(freed.bytes);
  });
}

bool call::pageable(address at) {
  return world_.memory.pageable(at, current_device());
}

std::optional<int> call::owner(address at) const {
  return world_.memory.owner(at);
}

address call::reserve(std::size_t bytes, std::size_t alignment) {
  require_virtual_memory();
  const int device = working_device();
  if (strict())
    unsafe_in_capture();
  return world_.memory.reserve(device, bytes, alignment);
}

void call::unreserve(range where) {
  give_back([&] {
    unsafe_in_capture();
    world_.memory.unreserve(where);
    take_from_graphs(where);
  });
}

page_handle call::create_pages(int device, std::size_t bytes, bool shareable) {
  require_virtual_memory();
  working_device();
  check_device(device);
  fail_if_lost(device);
  unsafe_in_capture();
  if (shareable && world_.settings.shareable_pages != sim::settings::offered)
    fail(reason::invalid_value);
  return world_.memory.create_pages(device, bytes, shareable);
}

void call::release_pages(page_handle handle) {
  give_back([&] {
    unsafe_in_capture();
    world_.memory.release_pages(handle);
  });
}

void call::map(range where, page_handle handle) {
  working_device();
  unsafe_in_capture();
  world_.memory.map(where, handle);
}

void call::grant(range where, const std::vector<int>& devices) {
  working_device();
  for (const int device : devices)
    check_device(device);
  unsafe_in_capture();
  world_.memory.grant(where, devices);
}

void call::enable_peer(int owner) {
  const int device = working_device();
  check_device(owner);
  fail_if_lost(owner);
  unsafe_in_capture();
  world_.memory.enable_peer(device, owner);
  world_.device(owner).touched = true; // Access is between contexts, so the peer gets one.
}

void call::unmap(range where) {
  give_back([&] {
    unsafe_in_capture();
    world_.memory.unmap(where);
    report_if_in_use(where);
    discard(where);
    if (!world_.settings.remappable_graphs)
      take_from_graphs(where);
  });
}

void call::require_virtual_memory() const {
  if (!world_.settings.virtual_memory)
    fail(reason::not_supported);
}

void call::report_if_in_use(range where) {
  if (const auto use = world_.hazards.conflict({access::writes, where}, {}))
    report(to_string(where) + " are still in use: nobody has waited for " + *use);
}

void call::discard(range where) {
  world_.contents.discard(where);
  world_.hazards.forget(where);
}

// Other pages may come to the same addresses, and a replay would then seem to be in order.
void call::take_from_graphs(range where) {
  const auto mark = [where](std::vector<work>& nodes) {
    for (work& node : nodes)
      for (const access& touch : node.touches)
        if (touch.bytes.overlaps(where))
          node.given_up = where;
  };
  for (capture_state* capture : world_.captures)
    mark(capture->nodes);
  for (auto& [handle, graph] : world_.graphs)
    mark(graph.nodes);
}

} // namespace troupe::sim
