#include "devices/shared_library.hpp"

#include "troupe/error.hpp"

#include <dlfcn.h>

namespace troupe::detail {

shared_library::shared_library(const std::vector<std::string>& names) {
  std::string reason;
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | only_if_loaded);
      if (handle_ != nullptr) {
        name_ = name;
        return;
      }
      const char* complaint = dlerror();
      if (only_if_loaded == 0 && reason.empty() && complaint != nullptr)
        reason = complaint;
    }
  }
  throw error{errc::no_such_device, reason};
}

bool shared_library::is_loaded_with(const std::string& name, const char* symbol) noexcept {
  void* loaded = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  return loaded != nullptr && dlsym(loaded, symbol) != nullptr;
}

void* shared_library::try_find(const char* symbol) const noexcept {
  return dlsym(handle_, symbol);
}

void* shared_library::find(const char* symbol) const {
  void* address = try_find(symbol);
  if (address == nullptr)
    throw error{errc::no_such_device, name_ + " has no function " + symbol};
  return address;
}

} // namespace troupe::detail
