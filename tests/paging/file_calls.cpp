#undef _FORTIFY_SOURCE // It would define some of these functions in their headers.

#include "tests/paging/file_calls.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <condition_variable>
#include <cstdarg>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace troupe::testing::file_calls {
namespace {

struct plan {
  std::string folder;
  std::map<std::string, std::uint64_t> calls{};
  std::map<std::string, std::uint64_t> first_stalled{};
  std::size_t bytes_read = 0;
  std::size_t bytes_written = 0;
  std::vector<std::size_t> read_offsets{};
  std::optional<std::uint64_t> calls_before_fault{};
  int fault = 0;
  std::string struck{};
  std::size_t room = SIZE_MAX;
  std::size_t most_bytes = SIZE_MAX;
};

std::mutex lock;
std::condition_variable changed;
std::atomic<plan*> current{nullptr}; // Never destroyed: files are opened before and after `main`.

/// Empty until there is a folder to compare it with.
std::string path_of(int file) {
  if (current == nullptr)
    return {};
  std::array<char, PATH_MAX> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  return readlink(link.c_str(), path.data(), path.size() - 1) > 0 ? path.data() : "";
}

/// Counts a call and keeps it while it is stalled. Returns false, with `errno` set, if it is to
/// fail. Otherwise it may have made `bytes` less.
bool admit(const std::string& function, std::string_view path, std::size_t& bytes,
           off_t offset = 0) {
  if (current == nullptr)
    return true;
  std::unique_lock held{lock};
  plan& now = *current;
  if (!path.starts_with(now.folder))
    return true;
  const std::uint64_t number = ++now.calls[function];
  changed.notify_all();
  changed.wait(held, [&] {
    return !now.first_stalled.contains(function) || number < now.first_stalled[function];
  });

  const auto refuse = [](int code) {
    errno = code;
    return false;
  };
  if (now.calls_before_fault && (*now.calls_before_fault)-- == 0) {
    now.calls_before_fault.reset();
    now.struck = function;
    return refuse(now.fault);
  }
  if (function == "fallocate")
    return bytes <= now.room || refuse(ENOSPC);
  if (bytes == 0)
    return true;
  if (now.most_bytes != SIZE_MAX && number % 3 == 0)
    return refuse(EINTR);
  bytes = std::min(bytes, now.most_bytes);
  if (function == "pread") {
    now.bytes_read += bytes;
    now.read_offsets.push_back(static_cast<std::size_t>(offset));
    return true;
  }
  bytes = std::min(bytes, now.room);
  now.room -= bytes;
  now.bytes_written += bytes;
  return bytes != 0 || refuse(ENOSPC);
}

bool admit(const std::string& function, std::string_view path) {
  std::size_t none = 0;
  return admit(function, path, none);
}

template <class Function>
Function* in_libc(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

} // namespace

void watch(const std::string& folder) {
  const std::lock_guard held{lock};
  if (current == nullptr)
    current = new plan;
  *current = {.folder = folder};
  changed.notify_all();
}

std::uint64_t calls(std::string_view function) {
  const std::lock_guard held{lock};
  return current.load()->calls[std::string{function}];
}

void await_calls(std::string_view function, std::uint64_t count) {
  std::unique_lock held{lock};
  changed.wait(held, [&] { return current.load()->calls[std::string{function}] >= count; });
}

std::size_t bytes_read() {
  const std::lock_guard held{lock};
  return current.load()->bytes_read;
}

std::size_t bytes_written() {
  const std::lock_guard held{lock};
  return current.load()->bytes_written;
}

std::vector<std::size_t> read_offsets() {
  const std::lock_guard held{lock};
  return current.load()->read_offsets;
}

void fail_any_call(int code, std::uint64_t after) {
  const std::lock_guard held{lock};
  current.load()->fault = code;
  current.load()->calls_before_fault = after;
}

std::string take_struck_call() {
  const std::lock_guard held{lock};
  current.load()->calls_before_fault.reset();
  return std::exchange(current.load()->struck, {});
}

void leave_room(std::size_t bytes) {
  const std::lock_guard held{lock};
  current.load()->room = bytes;
}

void trickle(std::size_t most_bytes) {
  const std::lock_guard held{lock};
  current.load()->most_bytes = most_bytes;
}

stall::stall(std::string_view function, std::uint64_t after) : function_(function) {
  const std::lock_guard held{lock};
  plan& now = *current;
  first_ = now.first_stalled[function_] = now.calls[function_] + after + 1;
}

void stall::release() const {
  const std::lock_guard held{lock};
  current.load()->first_stalled.erase(function_);
  changed.notify_all();
}

} // namespace troupe::testing::file_calls

using troupe::testing::file_calls::admit;
using troupe::testing::file_calls::in_libc;
using troupe::testing::file_calls::path_of;

// libc's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int open(const char* path, int flags, ...) {
  mode_t mode = 0;
  if ((flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE) {
    std::va_list rest;
    va_start(rest, flags);
    mode = va_arg(rest, mode_t);
    va_end(rest);
  }
  static auto* const real = in_libc<int(const char*, int, ...)>("open");
  return admit("open", path) ? real(path, flags, mode) : -1;
}

int fstat(int file, struct stat* facts) noexcept {
  static auto* const real = in_libc<int(int, struct stat*)>("fstat");
  return admit("fstat", path_of(file)) ? real(file, facts) : -1;
}

ssize_t pread(int file, void* to, size_t bytes, off_t offset) {
  static auto* const real = in_libc<ssize_t(int, void*, size_t, off_t)>("pread");
  return admit("pread", path_of(file), bytes, offset) ? real(file, to, bytes, offset) : -1;
}

ssize_t pwrite(int file, const void* from, size_t bytes, off_t offset) {
  static auto* const real = in_libc<ssize_t(int, const void*, size_t, off_t)>("pwrite");
  return admit("pwrite", path_of(file), bytes) ? real(file, from, bytes, offset) : -1;
}

int fallocate(int file, int mode, off_t offset, off_t bytes) {
  static auto* const real = in_libc<int(int, int, off_t, off_t)>("fallocate");
  std::size_t taken = (mode & FALLOC_FL_PUNCH_HOLE) != 0 ? 0 : static_cast<std::size_t>(bytes);
  return admit("fallocate", path_of(file), taken) ? real(file, mode, offset, bytes) : -1;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
