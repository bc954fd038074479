#pragma once

#include "tools/replay/report.hpp"

#include <string>
#include <string_view>

namespace replay {

/// The live, reserved and pending bytes of a replay as SVG, as far as it got. `name` may be any
/// text.
[[nodiscard]] std::string to_svg(const report& result, std::string_view name);

} // namespace replay
