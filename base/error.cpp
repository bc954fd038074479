#include "troupe/error.hpp"

#include <array>
#include <cstddef>
#include <new>

namespace troupe {
namespace {

/// In the order of `errc`.
constexpr std::array names{
    "out of memory",
    "over budget",
    "would block",
    "queue full",
    "timed out",
    "cancelled",
    "task failed",
    "dependency failed",
    "device lost",
    "shut down",
    "invalid argument",
    "not supported",
    "no such device",
    "driver failed",
    "preempted",
    "contents lost",
    "input or output failed",
};
static_assert(names.size() == static_cast<std::size_t>(errc::io_failed));

class category final : public std::error_category {
public:
  [[nodiscard]] const char* name() const noexcept override { return "troupe"; }

  [[nodiscard]] std::string message(int code) const override {
    const auto index = static_cast<std::size_t>(code) - 1;
    return index < names.size() ? names[index] : "unknown error";
  }
};

std::error_code root_code_of(const std::exception_ptr& thrown, std::error_code otherwise) noexcept {
  if (!thrown)
    return otherwise;
  try {
    std::rethrow_exception(thrown);
  } catch (const error& own) {
    return own.root_code();
  } catch (const std::nested_exception& outer) {
    return root_code_of(outer.nested_ptr(), otherwise);
  } catch (const std::bad_alloc&) {
    return errc::out_of_memory;
  } catch (...) {
    return otherwise;
  }
}

} // namespace

const std::error_category& error_category() noexcept {
  // Never destroyed, because a runtime in a static may report errors until the process ends.
  alignas(category) static std::array<std::byte, sizeof(category)> room;
  static const auto& instance = *new (room.data()) category;
  return instance;
}

error::error(errc code, const std::string& message, std::exception_ptr cause)
    : std::system_error(make_error_code(code)), message_(std::make_shared<std::string>(message)),
      cause_(std::move(cause)), root_code_(root_code_of(cause_, code)) {}

error::error(errc code, const std::string& message, const error& earlier) : error(code, message) {
  cause_ = earlier.cause_;
  root_code_ = earlier.root_code_;
}

const char* error::what() const noexcept {
  return message_->c_str();
}

} // namespace troupe
