// What troupe.torch calls, through ctypes. A function that can fail returns its message, or null.

#include "allocator.hpp"
#include "tenant.hpp"

#include <string>

namespace {

using troupe_torch::allocator;
using troupe_torch::tenant;

template <class Fn>
const char* message_of_failure(Fn call) noexcept {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const c10::Error& why) {
    message = why.what_without_backtrace();
  } catch (const std::exception& why) {
    message = why.what();
  }
  return message.c_str();
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* troupe_torch_install() {
  return message_of_failure(allocator::install);
}

void troupe_torch_set_shortage_hook(bool (*hook)()) {
  allocator::shortage_hook = hook;
}

tenant* troupe_torch_make_tenant(const char* name, const char* limit) {
  return new tenant{name, limit};
}

void troupe_torch_set_tenant(tenant* charged) {
  tenant::current = charged;
}

const char* troupe_torch_tenant_stats(tenant* asked, int device, troupe_budget_stats* stats,
                                      std::size_t stats_bytes) {
  return message_of_failure([&] {
    const troupe_torch::gpu& on =
        allocator::instance().gpu_at(static_cast<c10::DeviceIndex>(device));
    troupe_torch::check(
        troupe_get_budget_stats(asked->budget_on(on.index, on.device), stats, stats_bytes));
  });
}
}
#pragma GCC visibility pop
