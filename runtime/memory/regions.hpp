#pragma once

// Regions, as callers' threads deal with them.

#include "actors/shared/runtime_state.hpp"
#include "troupe/region.hpp"

#include <memory>

namespace troupe::detail {

/// What the copies of a `region` and its allocators share.
struct region_handle {
  std::shared_ptr<region_state> state;
  buffer whole;
};

/// Throws `not_supported` if the device cannot page. `what` is what was asked for.
void require_paging(const device_state& device, const char* what);

std::shared_ptr<region_handle> make_region(device_state& device, std::string_view name,
                                           const region_options& options);

/// A new buffer, which is resident if the region is held or the running task has all of it.
buffer allocate_in(const region_handle& region, std::size_t bytes, file_part contents = {});

/// The same by pointer.
void* allocate_pointer_in(const region_handle& region, std::size_t bytes);
void deallocate_in(const region_handle& region, void* pointer) noexcept;

/// Asks for a block, or the whole region, to be held. The hold is the result's, once `request` has
/// been sent and answered with success. It keeps `owner` until it has ended, and without one
/// takes it that nothing is launched under it.
std::shared_ptr<const void> prepare_hold(page_request& request, page_use held,
                                         std::shared_ptr<const void> owner);

/// Holds one block for as long as the result lasts. Its region must be held already, unless the
/// running task has declared the block.
std::shared_ptr<const void> extend_hold(const access& declared, std::shared_ptr<const void> owner);

/// False if any of the first `bytes` of the access are a sparse buffer's, and not committed.
bool is_committed(const access& declared, std::size_t bytes);

/// Throws `invalid_argument` unless the block's region is held.
void require_hold(const region_block& touched, const char* operation);

} // namespace troupe::detail
