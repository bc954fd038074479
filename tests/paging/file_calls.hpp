#pragma once

// Stands between the program and libc's open, fstat, pread, pwrite and fallocate. It counts and
// disturbs only the calls for files in one folder. Every function is thread-safe.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::testing::file_calls {

/// Starts over with this folder: no counts, faults or holds.
void watch(const std::string& folder);

/// How many calls to `function` have begun.
std::uint64_t calls(std::string_view function);

/// Blocks until `calls(function)` is at least `count`.
void await_calls(std::string_view function, std::uint64_t count);

std::size_t bytes_read();
std::size_t bytes_written();

/// Where each read began, in order.
std::vector<std::size_t> read_offsets();

/// Makes the call that follows `after` more, of any of the functions, fail with this `errno`.
void fail_any_call(int code, std::uint64_t after);

/// Ends that plan. Returns the function that it struck, or an empty string.
std::string take_struck_call();

/// From now on, writes fail with `ENOSPC` once they have written so many bytes more.
void leave_room(std::size_t bytes);

/// Reads and writes move at most so many bytes, and every third is interrupted.
void trickle(std::size_t most_bytes);

/// While it lives, calls to `function` that follow `after` more wait, with nothing done yet.
class stall {
public:
  explicit stall(std::string_view function, std::uint64_t after = 0);
  stall(const stall&) = delete;
  stall& operator=(const stall&) = delete;
  ~stall() { release(); }

  /// Blocks until a call is waiting.
  void await_caller() const { await_calls(function_, first_); }
  void release() const;

private:
  std::string function_;
  std::uint64_t first_;
};

} // namespace troupe::testing::file_calls
