// The functions of troupe.h for devices, streams and allocations.

#include "troupe/troupe.h"

#include "runtime/c_api/arguments.hpp"
#include "runtime/c_api/process_runtime.hpp"
#include "runtime/c_api/status.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

static_assert(int{TROUPE_BLOCK_LIVE} == int{block_info::live} &&
              int{TROUPE_BLOCK_PENDING} == int{block_info::pending} &&
              int{TROUPE_BLOCK_CACHED} == int{block_info::cached});

error not_live(const troupe_device& on, void* pointer) {
  return {errc::invalid_argument,
          fmt::format("{} is not a live allocation on {}", pointer, to_string(on.where))};
}

} // namespace
} // namespace troupe::detail

using namespace troupe;
using namespace troupe::detail;

troupe_status troupe_open_device(const char* name, troupe_device** device) {
  return guarded([&] {
    require(device, "device") = nullptr;
    const runtime& own = process_runtime();
    *device = &handle_for(name != nullptr ? own.device(name) : own.device());
  });
}

troupe_status troupe_shutdown() {
  return guarded(shut_down_process_runtime);
}

troupe_status troupe_allocate(troupe_device* device, size_t bytes, void* stream, void** pointer) {
  return troupe_allocate_with(device, bytes, stream, nullptr, 0, pointer);
}

troupe_status troupe_allocate_with(troupe_device* device, size_t bytes, void* stream,
                                   const troupe_allocation_options* options, size_t options_bytes,
                                   void** pointer) {
  return guarded([&] {
    require(pointer, "pointer") = nullptr;
    const troupe_allocation_options given = copy_in(options, options_bytes);
    *pointer = require(device, "device")
                   .allocate(bytes, stream, given.alignment,
                             given.budget != nullptr ? &given.budget->handle : nullptr,
                             given.transient_stream != 0);
  });
}

troupe_status troupe_free(troupe_device* device, void* pointer) {
  return guarded([&] {
    if (pointer != nullptr && !require(device, "device").free(pointer))
      throw not_live(*device, pointer);
  });
}

int troupe_find_allocation(const void* pointer, troupe_allocation* found, size_t found_bytes) {
  std::optional<block_info> live;
  troupe_device* on = open_devices().find(
      [&](troupe_device& each) { return (live = each.describe(pointer)).has_value(); });
  if (on != nullptr && found != nullptr)
    copy_out({on, on->where.index, live->bytes, live->requested_bytes, live->native_stream}, *found,
             found_bytes);
  return on != nullptr ? 1 : 0;
}

troupe_status troupe_record_stream(troupe_device* device, void* pointer, void* stream) {
  return guarded([&] {
    if (pointer == nullptr)
      return;
    const buffer* used = require(device, "device").find(pointer);
    if (used == nullptr)
      throw not_live(*device, pointer);
    record_use(*device, *used, stream);
  });
}

troupe_status troupe_adopt_stream(troupe_device* device, void* stream) {
  return guarded([&] { require(device, "device").adopted(stream); });
}

troupe_status troupe_forget_stream(troupe_device* device, void* stream) {
  return guarded([&] {
    // A record may have left it with the device that it belongs to, rather than this one.
    const device_kind kind = require(device, "device").where.kind;
    open_devices().for_each([&](troupe_device& each) {
      if (each.where.kind == kind)
        each.forget(stream);
    });
  });
}

troupe_status troupe_before_capture(troupe_device* device) {
  return guarded([&] { require(device, "device").before_capture(); });
}

troupe_status troupe_after_capture(troupe_device* device) {
  return guarded([&] { require(device, "device").after_capture(); });
}

troupe_status troupe_grant_peer(troupe_device* device, troupe_device* peer) {
  return guarded(
      [&] { require(device, "device").handle().grant_peer(require(peer, "peer").handle()); });
}

troupe_status troupe_trim(troupe_device* device, size_t* bytes) {
  return guarded([&] {
    const std::size_t trimmed = require(device, "device").trim();
    if (bytes != nullptr)
      *bytes = trimmed;
  });
}

troupe_status troupe_set_limit(troupe_device* device, size_t bytes) {
  return guarded([&] { require(device, "device").handle().set_limit(bytes); });
}

troupe_status troupe_get_stats(troupe_device* device, troupe_stats* stats, size_t stats_bytes) {
  return guarded([&] {
    const device_stats now = require(device, "device").handle().stats();
    copy_out({now.limit_bytes, now.reserved_bytes, now.peak_reserved_bytes, now.live_bytes,
              now.pending_bytes, now.cached_bytes, now.pending_blocks, now.driver_calls,
              device->handle().properties().virtual_memory ? 1 : 0, now.promised_bytes,
              now.guaranteed_bytes, now.waiters},
             require(stats, "stats"), stats_bytes);
  });
}

troupe_status troupe_reset_peaks(troupe_device* device) {
  return guarded([&] { require(device, "device").handle().reset_peaks(); });
}

troupe_status troupe_walk_blocks(troupe_device* device, troupe_block_visitor visit, void* context) {
  return guarded([&] {
    require(visit, "visit");
    for (const block_info& each : require(device, "device").blocks()) {
      const troupe_block seen{each.address,         each.bytes,
                              each.requested_bytes, static_cast<troupe_block_state>(each.state),
                              each.segment,         each.for_small_blocks ? 1 : 0,
                              each.native_stream};
      visit(&seen, context);
    }
  });
}

troupe_status troupe_parse_size(const char* text, size_t whole, size_t* bytes) {
  return guarded([&] {
    require(bytes, "bytes") = memory_size::parse(&require(text, "text")).bytes_of(whole);
  });
}
