#pragma once

#include "troupe/fwd.hpp"

#include <compare>
#include <string>
#include <string_view>

namespace troupe {

/// The back end that a device belongs to.
enum class device_kind { cpu, cuda, hip, xpu };

/// Names a device, or the pinned host memory that belongs to one.
struct TROUPE_API place {
  device_kind kind = device_kind::cpu;
  int index = 0;
  bool pinned = false;

  /// Reads a name such as "cpu", "hip" or "cuda:1", in either case. Throws `invalid_argument`.
  static place parse(std::string_view name);

  /// Whether host code may dereference addresses in this place.
  [[nodiscard]] bool on_host() const noexcept { return pinned || kind == device_kind::cpu; }

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that a defaulted <=> compares with.
  friend auto operator<=>(const place&, const place&) = default;
};

/// "cpu", "cuda:0" or "cuda:0 (pinned)".
TROUPE_API std::string to_string(const place& where);

} // namespace troupe
