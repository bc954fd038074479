#pragma once

#include "troupe/fwd.hpp"

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <system_error>

namespace troupe {

/// Why a call or a command failed. Compare with `error::code()`.
enum class errc : std::uint8_t {
  out_of_memory = 1, ///< The request does not fit beside the live buffers, or a thread is short.
  over_budget,       ///< The request does not fit in its budget.
  would_block,       ///< The call could succeed only by waiting for queued work or in a queue.
  queue_full,        ///< A stream's commands or staging, or a queue for memory, is full.
  timed_out,         ///< The timeout or the deadline came first.
  cancelled,         ///< `future::cancel` or a stop token came first.
  task_failed,       ///< The task threw, or the driver refused its work.
  dependency_failed, ///< The command reads what a failed command should have written.
  device_lost,       ///< The device has faulted, or its actor died, and it runs nothing more.
  shut_down,         ///< The runtime has shut down, or belongs to the parent of a `fork`.
  invalid_argument,  ///< An argument or a setting is wrong.
  not_supported,     ///< This device cannot do that.
  no_such_device,    ///< The device, or its driver, is absent.
  driver_failed,     ///< The driver refused a call for some other reason.
  preempted,         ///< The reservation cannot grow, and must go so that others can.
  contents_lost,     ///< A region's buffer was discarded, or its file has changed.
  io_failed,         ///< A region's bytes could not be saved or read, as when the disk is full.
};

TROUPE_API const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// What troupe throws and what a failed future holds. The message names the operation, the device
/// and the numbers involved.
class TROUPE_API error : public std::system_error {
public:
  error(errc code, const std::string& message, std::exception_ptr cause = nullptr);

  /// One that follows from `earlier`, and so has its `cause` and its `root_code`.
  error(errc code, const std::string& message, const error& earlier);

  // There is no move, which would leave an error without its message.
  error(const error&) noexcept = default;
  error& operator=(const error&) noexcept = default;

  [[nodiscard]] const char* what() const noexcept override;

  /// What the task threw, for `task_failed` and `dependency_failed`; otherwise null.
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }

  /// The code of the first failure in the chain that led to this one. So it is `over_budget` for a
  /// task that threw that, and for every command that reads its output. A `std::bad_alloc` counts
  /// as `out_of_memory`, and any other exception that is not troupe's as `task_failed`.
  [[nodiscard]] std::error_code root_code() const noexcept { return root_code_; }

private:
  std::shared_ptr<const std::string> message_; // Shared, so that a copy cannot throw.
  std::exception_ptr cause_;
  std::error_code root_code_;
};

} // namespace troupe

/// @cond
template <>
struct std::is_error_code_enum<troupe::errc> : std::true_type {};
/// @endcond
