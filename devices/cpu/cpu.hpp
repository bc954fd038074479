#pragma once

#include "devices/driver.hpp"
#include "troupe/config.hpp"

namespace troupe::detail {

std::unique_ptr<backend> load_cpu(const config& settings);

/// The machine's memory, or the container's share of it if that is less.
std::size_t host_memory_bytes();

} // namespace troupe::detail
