#pragma once

#include "actors/heap/block.hpp"

namespace troupe::detail {

/// Tells the host, once the device is done with it, that it has its memory back.
/// @pre The block came from `device::wrap`, and its host uses are fenced.
void unwrap(block& dropped) noexcept;

} // namespace troupe::detail
