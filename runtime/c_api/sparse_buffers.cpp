// The functions of troupe.h for sparse buffers.

#include "troupe/troupe.h"

#include "runtime/c_api/futures.hpp"
#include "runtime/c_api/process_runtime.hpp"

#include <span>
#include <vector>

using namespace troupe;
using namespace troupe::detail;

namespace {

std::vector<range> read_ranges(const troupe_range* ranges, std::size_t count) {
  std::vector<range> parts;
  parts.reserve(count);
  for (const troupe_range& each :
       std::span{count != 0 ? &require(ranges, "ranges") : nullptr, count})
    parts.push_back({each.offset, each.count});
  return parts;
}

} // namespace

troupe_status troupe_allocate_sparse(troupe_device* device, size_t bytes, void* stream,
                                     const troupe_budget* budget, void** pointer) {
  return guarded([&] {
    require(pointer, "pointer") = nullptr;
    *pointer = require(device, "device")
                   .allocate_sparse(bytes, stream, budget != nullptr ? &budget->handle : nullptr);
  });
}

troupe_status troupe_commit(troupe_device* device, void* pointer, const troupe_range* ranges,
                            size_t count, const troupe_wait_options* options, size_t options_bytes,
                            troupe_future** future) {
  return start_or_wait(future, [&] {
    const sparse_buffer& growing = require(device, "device").sparse(pointer);
    return growing.commit(read_ranges(ranges, count), read_options(options, options_bytes));
  });
}

troupe_status troupe_decommit(troupe_device* device, void* pointer, const troupe_range* ranges,
                              size_t count) {
  return guarded([&] {
    const sparse_buffer& shrinking = require(device, "device").sparse(pointer);
    shrinking.decommit(read_ranges(ranges, count));
  });
}

troupe_status troupe_get_sparse_stats(troupe_device* device, const void* pointer,
                                      troupe_sparse_stats* stats, size_t stats_bytes) {
  return guarded([&] {
    const sparse_buffer& found = require(device, "device").sparse(pointer);
    copy_out({found.committed_bytes(), found.page_bytes()}, require(stats, "stats"), stats_bytes);
  });
}
