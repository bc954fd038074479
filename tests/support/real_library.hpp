#pragma once

#include <dlfcn.h>

#include <iostream>
#include <string_view>

// The name under which a vendor's headers declare a function, such as cuCtxPopCurrent_v2.
#define TROUPE_DECLARED_NAME(name) #name

namespace troupe::testing {

/// A vendor's own library, to look for symbols in.
class real_library {
public:
  explicit real_library(const char* path)
      : path_(path), handle_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr)
      complain(dlerror(), "");
  }

  void expect(const char* symbol) {
    if (handle_ != nullptr && dlsym(handle_, symbol) == nullptr)
      complain("it has no ", symbol);
  }

  /// For a function found by its plain name, which must be the one whose type troupe uses.
  void expect(const char* symbol, std::string_view declared_name) {
    expect(symbol);
    if (declared_name != symbol)
      complain("the header renames ", symbol);
  }

  void complain(std::string_view what, std::string_view symbol) {
    std::cerr << path_ << ": " << what << symbol << '\n';
    complete_ = false;
  }

  [[nodiscard]] bool complete() const { return complete_; }

private:
  const char* path_;
  void* handle_;
  bool complete_ = true;
};

} // namespace troupe::testing
