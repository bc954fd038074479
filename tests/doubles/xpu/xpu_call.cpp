#include "tests/doubles/xpu/xpu_call.hpp"

#include <stdexcept>

namespace troupe::sim::xpu {
namespace {

int magnitude_of(const outcome& result) {
  switch (result.why) {
  case reason::none:
    return 0;
  case reason::not_ready:
    return 600;
  case reason::invalid_device:
    return 701;
  case reason::forked:
  case reason::unloading:
    return 702;
  case reason::no_driver:
  case reason::no_device:
    return 703;
  case reason::out_of_memory:
    return out_of_memory;
  case reason::not_supported:
    return 807;
  case reason::broken:
  case reason::lost:
  case reason::planned:
    return result.code == illegal_address ? kernel_exception : result.code;
  default:
    return 707;
  }
}

/// Runs `body` with the machine to itself, where no planned failure can strike.
void inspect(const std::function<void(call&)>& body) {
  const spared_calls not_the_programs;
  call::perform("a test's control of the XPUs", body);
}

void try_launch(const std::function<void(call&)>& body) {
  if (const int result = perform("xpu_launch_async", body); result != 0)
    throw std::runtime_error{"xpu_launch_async: " + std::to_string(result)};
}

/// Where nothing is pinned, the tests' kernels must reach ordinary memory in its place.
void launch(void* stream, const std::vector<access>& touches, const kernel& body) {
  try_launch([&](call& current) {
    bool pageable = false;
    for (const access& touch : touches)
      pageable = pageable || current.pageable(touch.bytes.begin);
    const bool unpinned = pageable && installed().generation == generation::kl1;
    current.launch(working_stream(current, stream), touches, body,
                   unpinned ? engine::copy : engine::kernel);
  });
}

} // namespace

const cards::allocation* cards::holder_of(address at) const {
  const auto next = allocations.upper_bound(at);
  if (next == allocations.begin() || at >= std::prev(next)->second.bytes.end)
    return nullptr;
  return &std::prev(next)->second;
}

std::size_t cards::l3_in_use(int device) const {
  std::size_t bytes = 0;
  for (const auto& [begin, each] : allocations)
    bytes += each.l3 && each.device == device ? each.bytes.size() : 0;
  return bytes;
}

cards& installed() {
  static auto* const only = new cards; // Programs call their driver from static destructors.
  return *only;
}

int perform(const char* function, const std::function<void(call&)>& body) {
  const outcome result = call::perform(function, [&](call& current) {
    if (current.settings().driver_version == 0)
      fail(reason::no_driver);
    current.initialize();
    body(current);
  });
  const int code = magnitude_of(result);
  if (result.why == reason::planned && code == kernel_exception)
    call::lose_chosen_device(code);
  return -code;
}

void* working_stream(call& current, XPUStream stream) {
  void* named = stream != nullptr ? stream : legacy_stream();
  if (current.identity_of(named).device != current.current_device())
    refuse("the stream is not the current device's");
  if (const auto failed = installed().failed_streams.find(stream);
      failed != installed().failed_streams.end())
    fail(reason::lost, failed->second);
  return named;
}

cards::event& own_event(call& current, XPUEvent event) {
  const auto found = installed().events.find(event);
  if (found == installed().events.end())
    refuse("the event is destroyed or was never created");
  if (found->second.device != current.current_device())
    refuse("the event belongs to another device");
  return found->second;
}

void check_ends(call& current, const void* to, range from, XPUMemcpyKind kind) {
  if (from.empty())
    refuse("the copy is empty");
  const auto check = [device = current.working_device()](const void* end, bool on_host) {
    if (!on_host)
      check_owner(end, device);
    else if (on_device(address_of(end)))
      refuse("the kind of copy takes device memory for the host's");
  };
  check(to, kind == XPU_DEVICE_TO_HOST);
  check(pointer_to(from.begin), kind == XPU_HOST_TO_DEVICE);
}

void check_owner(const void* pointer, int device) {
  const cards::allocation* holder = installed().holder_of(address_of(pointer));
  if (holder == nullptr || holder->device != device)
    refuse("the address is not in the memory of device " + std::to_string(device));
}

std::string install(generation cards) {
  installed() = {.generation = cards};
  return TROUPE_XPURT_DIRECTORY + std::string{"/libxpurt.so."} +
         (cards == generation::kl3 ? '2' : '1');
}

void fail_stream(void* stream, int code) {
  inspect([&](call&) { installed().failed_streams[stream] = code; });
}

std::size_t l3_in_use(int device) {
  std::size_t bytes = 0;
  inspect([&](call&) { bytes = installed().l3_in_use(device); });
  return bytes;
}

bool is_l3(const void* pointer) {
  bool found = false;
  inspect([&](call&) {
    const cards::allocation* holder = installed().holder_of(address_of(pointer));
    found = holder != nullptr && holder->l3;
  });
  return found;
}

void launch_fill(void* stream, void* to, std::uint8_t value, std::size_t bytes) {
  const range target = bytes_at(address_of(to), bytes);
  launch(stream, {{access::writes, target}}, [=](contents& all) { all.fill(target, value); });
}

void launch_copy(void* stream, void* to, const void* from, std::size_t bytes) {
  const range source = bytes_at(address_of(from), bytes);
  const range target = bytes_at(address_of(to), bytes);
  launch(stream, {{access::reads, source}, {access::writes, target}},
         [=](contents& all) { all.copy(target.begin, source); });
}

void launch_call(void* stream, std::function<void()> body) {
  try_launch([&](call& current) {
    current.launch_on_host(working_stream(current, stream), std::move(body));
  });
}

} // namespace troupe::sim::xpu
