#pragma once

#include "troupe/error.hpp"

#include <string>
#include <string_view>

namespace troupe::detail {

/// What a driver call came to.
struct [[nodiscard]] status {
  enum code_type { ok, out_of_memory, unsupported, lost, in_capture, failed };

  code_type code = ok;
  int native_code = 0;
  const char* call = "";        ///< The vendor's function.
  const char* native_name = ""; ///< The vendor's name for `native_code`.

  explicit operator bool() const noexcept { return code == ok; }

  /// "cudaMalloc: cudaErrorMemoryAllocation (2)".
  [[nodiscard]] std::string text() const;

  /// The error that a user gets for it while troupe was `doing` something.
  [[nodiscard]] error as_error(std::string_view doing) const;
};

} // namespace troupe::detail
