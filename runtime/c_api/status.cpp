#include "runtime/c_api/status.hpp"

#include "troupe/error.hpp"

#include <array>
#include <cstdio>
#include <new>

namespace troupe::detail {
namespace {

// It has no destructor, since frees arrive from other libraries' exit handlers.
constinit thread_local std::array<char, 1024> last_error{};

troupe_status status_of(const error& why) noexcept {
  switch (static_cast<errc>(why.code().value())) {
  case errc::out_of_memory:
    return TROUPE_OUT_OF_MEMORY;
  case errc::over_budget:
    return TROUPE_OVER_BUDGET;
  case errc::invalid_argument:
    return TROUPE_INVALID_ARGUMENT;
  case errc::not_supported:
    return TROUPE_NOT_SUPPORTED;
  case errc::no_such_device:
    return TROUPE_NO_SUCH_DEVICE;
  case errc::device_lost:
    return TROUPE_DEVICE_LOST;
  case errc::shut_down:
    return TROUPE_SHUT_DOWN;
  case errc::would_block:
    return TROUPE_WOULD_BLOCK;
  case errc::queue_full:
    return TROUPE_QUEUE_FULL;
  case errc::timed_out:
    return TROUPE_TIMED_OUT;
  case errc::cancelled:
    return TROUPE_CANCELLED;
  case errc::preempted:
    return TROUPE_PREEMPTED;
  case errc::contents_lost:
    return TROUPE_CONTENTS_LOST;
  case errc::io_failed:
    return TROUPE_IO_FAILED;
  default:
    return TROUPE_FAILED;
  }
}

} // namespace

troupe_status note_failure(const std::exception& why) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", why.what());
  const auto* own = dynamic_cast<const error*>(&why);
  if (own != nullptr)
    return status_of(*own);
  return dynamic_cast<const std::bad_alloc*>(&why) != nullptr ? TROUPE_OUT_OF_MEMORY
                                                              : TROUPE_FAILED;
}

} // namespace troupe::detail

const char* troupe_last_error() {
  return troupe::detail::last_error.data();
}
