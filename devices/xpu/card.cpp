#include "devices/xpu/card.hpp"

#include <algorithm>
#include <array>

namespace troupe::detail {
namespace {

void require(const status& result) {
  if (!result)
    throw error{errc::no_such_device, result.text()};
}

int generation_of(std::uint64_t model) {
  if (model < 2)
    return 1;
  if (model < 300)
    return 2;
  return model < 600 ? 3 : 0;
}

std::string name_of(std::uint64_t model) {
  constexpr std::array names{"K200", "K100", "R200", "R300"};
  return "Kunlun " + (model < names.size() ? names.at(model) : "model " + std::to_string(model));
}

/// The first two generations keep a page of their L3 for themselves.
std::size_t usable_l3(int generation, std::size_t capacity) {
  constexpr std::array<std::size_t, 4> largest{SIZE_MAX, 16'773'120, 67'104'768, SIZE_MAX};
  return std::min(capacity, largest.at(static_cast<std::size_t>(generation)));
}

int version_from(xpu_api::version_function* ask, const char* call) {
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  require(xpu_api::check(ask(&major, &minor), call));
  return static_cast<int>(1000 * major + 10 * minor);
}

} // namespace

xpu_card::xpu_card(const xpu_api& api, int index) : api_(api), index_(index) {
  require(TROUPE_XPU(xpu_set_device, index));
  const std::uint64_t model = attribute(xpu_api::attribute::model);
  traits.name = name_of(model);
  traits.compute_major = generation_of(model);
  traits.memory_bytes = attribute(xpu_api::attribute::main_bytes);
  traits.fast_memory_bytes = usable_l3(generation(), attribute(xpu_api::attribute::l3_bytes));
  traits.separate_fast_memory = true;
  traits.fast_page_bytes = 4096;
  traits.multiprocessors = static_cast<int>(attribute(xpu_api::attribute::clusters));
  traits.driver_version = version_from(api.xpu_get_driver_version, "xpu_get_driver_version");
  traits.runtime_version = version_from(api.xpu_get_runtime_version, "xpu_get_runtime_version");

  traits.asynchronous = true;
  traits.free_waits = true; // The driver does not, but nothing says that the library never will.
  has_events = probe_events();
  traits.events_cross_devices = false;
  pins_memory = probe_pinned_memory();
}

std::uint64_t xpu_card::attribute(xpu_api::attribute wanted) const {
  std::uint64_t value = 0;
  require(TROUPE_XPU(xpu_device_get_attr, &value, wanted, index_));
  return value;
}

// The driver decides these, not the chip, so they are tried and not looked up.

bool xpu_card::probe_events() const {
  native_event event = nullptr;
  const status made = TROUPE_XPU(xpu_event_create, &event);
  if (made.code == status::unsupported)
    return false;
  require(made);
  require(TROUPE_XPU_RELEASE(xpu_event_destroy, event));
  return true;
}

// A driver that cannot pin says that the host is out of memory.
bool xpu_card::probe_pinned_memory() const {
  constexpr std::size_t one_page = 4096;
  void* address = nullptr;
  const status made = TROUPE_XPU(xpu_host_alloc, &address, one_page, 0);
  if (made.code == status::unsupported || made.code == status::out_of_memory)
    return false;
  require(made);
  require(TROUPE_XPU_RELEASE(xpu_host_free, address));
  return true;
}

} // namespace troupe::detail
