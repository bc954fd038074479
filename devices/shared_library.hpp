#pragma once

#include <string>
#include <vector>

namespace troupe::detail {

/// A vendor's library. It is never closed, since such libraries leave threads and exit handlers.
class shared_library {
public:
  /// Takes the first of `names` that the process has loaded already, or else the first that opens.
  /// Throws `no_such_device` with the loader's reason.
  explicit shared_library(const std::vector<std::string>& names);

  /// Whether the process has loaded a library of that name, and it has `symbol`.
  static bool is_loaded_with(const std::string& name, const char* symbol) noexcept;

  /// Throws `no_such_device` if the library lacks `symbol`.
  template <class Function>
  void load(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol));
  }

  /// Leaves `function` null if the library lacks `symbol`.
  template <class Function>
  void load_if_present(Function*& function, const char* symbol) const noexcept {
    function = reinterpret_cast<Function*>(try_find(symbol));
  }

private:
  [[nodiscard]] void* try_find(const char* symbol) const noexcept;
  [[nodiscard]] void* find(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

} // namespace troupe::detail
