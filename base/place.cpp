#include "troupe/place.hpp"

#include "base/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

namespace troupe {
namespace {

/// In the order of `device_kind`.
constexpr std::array<std::string_view, 4> kinds{"cpu", "cuda", "hip", "xpu"};

} // namespace

place place::parse(std::string_view name) {
  const std::string text = detail::folded(name);
  const std::size_t colon = text.find(':');
  const auto index =
      colon == std::string::npos ? 0 : detail::to_number<int>(text.substr(colon + 1));

  const auto* kind = std::ranges::find(kinds, text.substr(0, colon));
  if (kind != kinds.end() && index && *index >= 0)
    return {static_cast<device_kind>(kind - kinds.begin()), *index};
  throw error{errc::invalid_argument,
              fmt::format(R"("{}" is not a device; write {}, perhaps with a number as in "cuda:1")",
                          name, fmt::join(kinds, " or "))};
}

std::string to_string(const place& where) {
  std::string text{kinds.at(static_cast<std::size_t>(where.kind))};
  if (where.kind != device_kind::cpu || where.index != 0)
    text += ":" + std::to_string(where.index);
  return where.pinned ? text + " (pinned)" : text;
}

} // namespace troupe
