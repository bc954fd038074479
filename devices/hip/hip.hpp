#pragma once

#include "devices/driver.hpp"
#include "troupe/config.hpp"

namespace troupe::detail {

std::unique_ptr<backend> load_hip(const config& settings);

} // namespace troupe::detail
