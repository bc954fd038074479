#include "actors/sync/nofail.hpp"

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace troupe::detail {
namespace {

/// Never touched, so it takes no page, but it counts against the limits that make `new` fail.
constexpr std::size_t reserve_bytes = std::size_t{8} << 20;

/// Any thread fills it or empties it. Whoever takes a mapping out owns that.
std::atomic<void*> host_reserve{nullptr};

} // namespace

void keep_host_reserve() noexcept {
  if (host_reserve != nullptr)
    return;
  void* made =
      mmap(nullptr, reserve_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (made == MAP_FAILED) // NOLINT(performance-no-int-to-ptr)
    return;
  if (void* none = nullptr; !host_reserve.compare_exchange_strong(none, made))
    munmap(made, reserve_bytes);
}

void recover_host_memory(int failures) noexcept {
  constexpr int most_failures = 11;
  if (failures >= most_failures)
    abort_for_host_memory();
  if (void* reserve = host_reserve.exchange(nullptr))
    munmap(reserve, reserve_bytes);
  else
    std::this_thread::sleep_for(std::chrono::microseconds{500 << failures});
}

void abort_for_host_memory() noexcept {
  std::fputs(
      "troupe: the host is out of memory, in a step that can be neither refused nor undone\n",
      stderr);
  std::abort();
}

} // namespace troupe::detail
