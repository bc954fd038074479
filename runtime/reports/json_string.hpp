#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace troupe::detail {

/// The length of the well-formed UTF-8 character that `text` begins with, or zero.
inline std::size_t character_bytes(std::string_view text) noexcept {
  const auto has = [&](std::size_t index, int least = 0x80, int most = 0xbf) {
    const int byte = index < text.size() ? static_cast<unsigned char>(text[index]) : -1;
    return byte >= least && byte <= most;
  };
  if (has(0, 0, 0x7f))
    return 1;
  if (has(0, 0xc2, 0xdf))
    return has(1) ? 2 : 0;

  // The second byte rules out long forms, surrogates, and what lies past the last plane.
  const bool second = has(1,
                          has(0, 0xe0, 0xe0)   ? 0xa0
                          : has(0, 0xf0, 0xf0) ? 0x90
                                               : 0x80,
                          has(0, 0xed, 0xed)   ? 0x9f
                          : has(0, 0xf4, 0xf4) ? 0x8f
                                               : 0xbf);
  if (has(0, 0xe0, 0xef))
    return second && has(2) ? 3 : 0;
  return has(0, 0xf0, 0xf4) && second && has(2) && has(3) ? 4 : 0;
}

/// In quotes. Each byte that is not UTF-8 becomes the replacement character. Perfetto shows an
/// escape by number as it is written, so there are as few as can be.
inline std::string json_string(std::string_view text) {
  constexpr std::string_view special = "\"\\\n\r\t";
  constexpr std::string_view letters = "\"\\nrt";
  std::string quoted = "\"";
  while (!text.empty()) {
    const std::size_t bytes = character_bytes(text);
    if (bytes == 0)
      quoted += "\xef\xbf\xbd";
    else if (const std::size_t index = special.find(text[0]); index != std::string_view::npos)
      quoted += {'\\', letters[index]};
    else if (bytes == 1 && text[0] < ' ')
      quoted += fmt::format("\\u{:04x}", static_cast<int>(text[0]));
    else
      quoted += text.substr(0, bytes);
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return quoted += '"';
}

} // namespace troupe::detail
