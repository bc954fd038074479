#include "troupe/error.hpp"

#include <array>

namespace troupe {
namespace {

/// In the order of `errc`.
constexpr std::array names{
    "out of memory",    "over budget",   "would block",       "queue full",    "timed out",
    "cancelled",        "task failed",   "dependency failed", "device lost",   "shut down",
    "invalid argument", "not supported", "no such device",    "driver failed",
};
static_assert(names.size() == static_cast<std::size_t>(errc::driver_failed));

class category final : public std::error_category {
public:
  [[nodiscard]] const char* name() const noexcept override { return "troupe"; }

  [[nodiscard]] std::string message(int code) const override {
    const auto index = static_cast<std::size_t>(code) - 1;
    return index < names.size() ? names[index] : "unknown error";
  }
};

} // namespace

const std::error_category& error_category() noexcept {
  // Never destroyed, because a runtime in a static may report errors until the process ends.
  static const auto& instance = *new category; // NOLINT(bugprone-unhandled-exception-at-new)
  return instance;
}

error::error(errc code, const std::string& message, std::exception_ptr cause)
    : std::system_error(make_error_code(code)), message_(std::make_shared<std::string>(message)),
      cause_(std::move(cause)) {}

const char* error::what() const noexcept {
  return message_->c_str();
}

} // namespace troupe
