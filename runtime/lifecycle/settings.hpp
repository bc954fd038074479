#pragma once

#include "troupe/config.hpp"

namespace troupe::detail {

/// Throws `invalid_argument`, naming the setting.
void validate(const config& settings);

} // namespace troupe::detail
