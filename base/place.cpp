#include "troupe/place.hpp"

#include "devices/backends.hpp"
#include "base/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <vector>

namespace troupe {

place place::parse(std::string_view name) {
  const std::string text = detail::folded(name);
  const std::size_t colon = text.find(':');
  const auto index =
      colon == std::string::npos ? 0 : detail::to_number<int>(text.substr(colon + 1));

  std::vector<std::string_view> kinds;
  for (const detail::backend_entry& entry : detail::backends()) {
    if (text.substr(0, colon) == entry.name && index && *index >= 0)
      return {entry.kind, *index};
    kinds.push_back(entry.name);
  }
  throw error{errc::invalid_argument,
              fmt::format(R"("{}" is not a device; write {}, perhaps with a number as in "cuda:1")",
                          name, fmt::join(kinds, " or "))};
}

std::string to_string(const place& where) {
  std::string text{detail::backends()[static_cast<std::size_t>(where.kind)].name};
  if (where.kind != device_kind::cpu || where.index != 0)
    text += ":" + std::to_string(where.index);
  return where.pinned ? text + " (pinned)" : text;
}

} // namespace troupe
