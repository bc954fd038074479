#include "devices/status.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

errc public_code(status::code_type code) {
  switch (code) {
  case status::out_of_memory:
    return errc::out_of_memory;
  case status::unsupported:
    return errc::not_supported;
  case status::lost:
    return errc::device_lost;
  default:
    return errc::driver_failed;
  }
}

} // namespace

std::string status::text() const {
  return fmt::format("{}: {} ({})", call, native_name, native_code);
}

error status::as_error(std::string_view doing) const {
  return {public_code(code), fmt::format("{}: {}", doing, text())};
}

} // namespace troupe::detail
