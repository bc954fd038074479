#include "tests/process/host_faults.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <string_view>

namespace troupe::testing {
namespace {

host_fault plan{};
std::atomic<strike_report*> report{nullptr};
std::atomic<long> seen{0};
std::atomic<bool> has_struck{false};

/// A real driver would not take its memory or its threads in these ways.
bool is_simulator(void* code) {
  Dl_info found{};
  const std::string_view file = dladdr(code, &found) != 0 ? found.dli_fname : "";
  const std::string_view name = file.substr(file.rfind('/') + 1);
  return name.starts_with("libtroupe_sim") || name.starts_with("libcuda");
}

bool refuses(decltype(host_fault::of) what) {
  strike_report* const to = report;
  if (to == nullptr || plan.of != what)
    return false;
  const long number = ++seen;
  if (number < plan.first || (has_struck && !plan.lasts))
    return false;
  strike_report here{number};
  here.depth = backtrace(here.stack.data(), static_cast<int>(here.stack.size()));
  if (std::any_of(here.stack.begin(), here.stack.begin() + here.depth, is_simulator))
    return false;
  if (has_struck.exchange(true))
    return plan.lasts;
  *to = here;
  return true;
}

void* allocate(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (refuses(host_fault::allocations) ||
      posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), bytes) != 0)
    throw std::bad_alloc{};
  return memory;
}

} // namespace

void plan_host_fault(const host_fault& wanted, strike_report& to) {
  plan = wanted;
  report = &to;
}

void print_stack(const strike_report& struck) {
  backtrace_symbols_fd(struck.stack.data(), struck.depth, STDERR_FILENO);
}

} // namespace troupe::testing

void* operator new(std::size_t bytes) {
  return troupe::testing::allocate(bytes, 1);
}

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return troupe::testing::allocate(bytes, static_cast<std::size_t>(alignment));
}

// A sanitizer's own version of this one would not go with the `delete` below.
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return troupe::testing::refuses(troupe::testing::host_fault::allocations) ? nullptr
                                                                            : std::malloc(bytes);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
  if (troupe::testing::refuses(troupe::testing::host_fault::threads))
    return EAGAIN;
  static auto* const real =
      reinterpret_cast<decltype(pthread_create)*>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, body, argument);
}
