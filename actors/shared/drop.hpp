#pragma once

#include "actors/heap/block.hpp"
#include "actors/protocol/to_device.hpp"

namespace troupe::detail {

/// Turns the host uses of a block that has no other owner into commands to wait for. Returns
/// false if instead a capture, which may be using it too, has taken the block.
bool fence_host_uses(block& dropped) noexcept;

/// Sends a block back: to its heap if that may reuse it now, and to the release actor otherwise.
/// For any thread. It cannot fail and never waits. @pre Its host uses are fenced.
void drop(block& dropped) noexcept;

/// Drops what `shared_heap::claim` found for a pointer, or logs that it found nothing.
void drop_claimed(block* found, const free_pointer& freed) noexcept;

} // namespace troupe::detail
