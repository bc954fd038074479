#pragma once

// Reads Python's arguments. A wrong type raises TypeError, and a wrong value `invalid_argument`.

#include "python/host/bindings.hpp"
#include "troupe/access.hpp"
#include "troupe/budget.hpp"
#include "troupe/memory_size.hpp"
#include "troupe/options.hpp"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::python {

/// The UTF-8 of a `str`, which lasts as long as that does.
[[nodiscard]] std::string_view text_of(nb::handle text);

/// The name of its type, for a message.
[[nodiscard]] std::string type_of(nb::handle value);

/// Its `repr`, for a message.
[[nodiscard]] std::string repr_of(nb::handle value);

/// An integer, or text such as "512MiB".
[[nodiscard]] std::size_t bytes_from(nb::handle size);

/// The same, or a share such as "80%".
[[nodiscard]] memory_size memory_size_from(nb::handle size);

/// `size` may be None, for all that follow.
[[nodiscard]] range range_from(nb::handle offset, nb::handle size);

[[nodiscard]] std::string path_from(nb::handle path);

/// A copy, which no other thread can close. Empty for None.
[[nodiscard]] budget budget_from(const budget* given);

/// Refuses a NaN.
double checked_seconds(double seconds, const char* what);

[[nodiscard]] wait_options wait_options_from(std::optional<double> timeout, int priority,
                                             const budget* charged = nullptr);

/// The position of `given` among `names`.
[[nodiscard]] std::size_t choose(const char* what, std::string_view given,
                                 std::initializer_list<std::string_view> names);

[[nodiscard]] inline std::uintptr_t address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

[[nodiscard]] inline void* pointer_at(std::uintptr_t address) noexcept {
  return reinterpret_cast<void*>(address); // NOLINT(performance-no-int-to-ptr)
}

} // namespace troupe::python
