// The functions of troupe.h for regions.

#include "troupe/troupe.h"

#include "runtime/c_api/futures.hpp"
#include "runtime/c_api/process_runtime.hpp"

#include <spdlog/fmt/fmt.h>

#include <cstring>

using namespace troupe;
using namespace troupe::detail;

struct troupe_residency {
  troupe_region of;
  residency handle;
};

namespace {

// C lets an enum hold any int, which C++ may not read as that enum, as `bit_cast` does.
template <class Enum>
int number_in(const Enum& given) noexcept {
  static_assert(sizeof given == sizeof(int));
  int number = 0;
  std::memcpy(&number, &given, sizeof number);
  return number;
}

eviction read_eviction(const troupe_eviction& given) {
  switch (const int number = number_in(given)) {
  case TROUPE_EVICTION_SAVE:
    return eviction::save;
  case TROUPE_EVICTION_DISCARD:
    return eviction::discard;
  default:
    throw error{errc::invalid_argument, fmt::format("{} is not a troupe_eviction", number)};
  }
}

access_mode read_mode(const troupe_access_mode& given) {
  switch (const int number = number_in(given)) {
  case TROUPE_ACCESS_WRITE:
    return access_mode::write;
  case TROUPE_ACCESS_READ:
    return access_mode::read;
  case TROUPE_ACCESS_OVERWRITE:
    return access_mode::overwrite;
  default:
    throw error{errc::invalid_argument, fmt::format("{} is not a troupe_access_mode", number)};
  }
}

} // namespace

troupe_status troupe_make_region(troupe_device* device, const char* name,
                                 const troupe_region_options* options, size_t options_bytes,
                                 troupe_region** region) {
  return guarded([&] {
    require(region, "region") = nullptr;
    const troupe_region_options given = copy_in(options, options_bytes);
    const region_options chosen{.priority = given.priority,
                                .budget = given.budget != nullptr ? &given.budget->handle : nullptr,
                                .on_eviction = read_eviction(given.on_eviction)};
    *region = new troupe_region{
        device, require(device, "device").handle().make_region(&require(name, "name"), chosen)};
  });
}

void troupe_drop_region(troupe_region* region) {
  delete region;
}

troupe_status troupe_region_allocate(const troupe_region* region, size_t bytes, void** pointer) {
  return guarded([&] {
    require(pointer, "pointer") = nullptr;
    const troupe_region& in = require(region, "region");
    *pointer = in.device->add_paged(in.handle.allocate(bytes));
  });
}

troupe_status troupe_region_load(const troupe_region* region, const char* path,
                                 const troupe_range* part, void** pointer) {
  return guarded([&] {
    require(pointer, "pointer") = nullptr;
    const troupe_region& in = require(region, "region");
    const range bytes = part != nullptr ? range{part->offset, part->count} : range{};
    *pointer = in.device->add_paged(in.handle.load(&require(path, "path"), bytes));
  });
}

troupe_status troupe_region_hold(const troupe_region* region, troupe_access_mode mode,
                                 const troupe_wait_options* options, size_t options_bytes,
                                 troupe_future** future) {
  const troupe_status status = start(future, [&] {
    return require(region, "region")
        .handle.hold(read_mode(mode), read_options(options, options_bytes));
  });
  if (status == TROUPE_OK)
    (*future)->held = *region;
  return status;
}

troupe_status troupe_get_residency(troupe_future* future, troupe_residency** residency) {
  return guarded([&] {
    require(residency, "residency") = nullptr;
    auto made = std::make_unique<troupe_residency>();
    made->handle = require(future, "future").take<troupe::residency>();
    made->of = std::move(future->held);
    *residency = made.release();
  });
}

// A read waits for no other, and the hold has said already whether the contents change.
troupe_status troupe_record_region(const troupe_residency* residency, void* stream) {
  return guarded([&] {
    const troupe_region& held = require(residency, "residency").of;
    held.device->keep_held_for(read(held.handle), stream);
  });
}

void troupe_drop_residency(troupe_residency* residency) {
  delete residency;
}

troupe_status troupe_region_evict(const troupe_region* region, troupe_future** future) {
  return start_or_wait(future, [&] { return require(region, "region").handle.evict(); });
}

troupe_status troupe_get_evicted_bytes(troupe_future* future, size_t* bytes) {
  return guarded([&] {
    require(bytes, "bytes") = 0;
    *bytes = require(future, "future").take<std::size_t>();
  });
}

troupe_status troupe_region_restore(const troupe_region* region, const troupe_wait_options* options,
                                    size_t options_bytes, troupe_future** future) {
  return start_or_wait(future, [&] {
    return require(region, "region").handle.restore(read_options(options, options_bytes));
  });
}

troupe_status troupe_get_region_stats(const troupe_region* region, troupe_region_stats* stats,
                                      size_t stats_bytes) {
  return guarded([&] {
    const region_stats now = require(region, "region").handle.stats();
    copy_out({now.bytes, now.resident_bytes, now.loaded_bytes, now.saved_bytes, now.evicted_bytes,
              now.evictions},
             require(stats, "stats"), stats_bytes);
  });
}

troupe_status troupe_get_paging_stats(troupe_device* device, troupe_paging_stats* stats,
                                      size_t stats_bytes) {
  return guarded([&] {
    const paging_stats now = require(device, "device").handle().stats().paging;
    copy_out({now.bytes, now.resident_bytes, now.loaded_bytes, now.saved_bytes, now.evicted_bytes,
              now.evictions, now.mapped_bytes, now.host_bytes, now.spilled_bytes},
             require(stats, "stats"), stats_bytes);
  });
}

troupe_status troupe_walk_evictions(troupe_device* device, troupe_eviction_visitor visit,
                                    void* context) {
  return guarded([&] {
    require(visit, "visit");
    for (const eviction_info& each : require(device, "device").handle().evictions()) {
      const troupe_eviction_info seen{each.region.c_str(), each.bytes, each.forced_by.c_str(),
                                      std::chrono::nanoseconds{each.at.time_since_epoch()}.count()};
      visit(&seen, context);
    }
  });
}
