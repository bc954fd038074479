#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

namespace serve {

/// The one spelling of a request's path: with no scheme, host or final slash, and with its percent
/// escapes decoded. An escaped slash is not a separator, so that one stays as it is.
inline std::string normal_path(std::string_view given) {
  if (const auto scheme = given.find("://"); scheme < given.find('/'))
    given.remove_prefix(std::min(given.find('/', scheme + 3), given.size()));
  if (given.size() > 1 && given.ends_with('/'))
    given.remove_suffix(1);

  std::string path;
  while (!given.empty()) {
    unsigned char code = 0;
    const bool escaped =
        given.size() >= 3 && given[0] == '%' &&
        std::from_chars(given.data() + 1, given.data() + 3, code, 16).ptr == given.data() + 3 &&
        code != '/';
    path += escaped ? static_cast<char>(code) : given[0];
    given.remove_prefix(escaped ? 3 : 1);
  }
  return path;
}

} // namespace serve
