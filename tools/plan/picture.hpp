#pragma once

#include "tools/plan/buffers.hpp"

#include <cstddef>
#include <string>

namespace plan {

/// The plan as SVG: time against address, and beneath it the buffers that were left out.
[[nodiscard]] std::string to_svg(const buffers& table, const offsets& placed, std::size_t capacity);

} // namespace plan
