#pragma once

#include "actors/heap/aliases.hpp"

#include <map>
#include <memory>

namespace troupe::detail {

/// The ranges that are wrapped on one device, or were and still have work. The device actor's.
class wrap_table {
public:
  /// Counts one more wrap of the range.
  void add(extent memory, aliases& of_wrap);

  /// @pre The range has been added, and that wrap's work has finished.
  void remove(extent memory) noexcept;

private:
  struct entry {
    std::shared_ptr<wrapped_range> range;
    std::size_t wraps = 0;
  };

  /// By their first and last address.
  using ranges = std::map<std::pair<std::uintptr_t, std::uintptr_t>, entry>;

  /// By the bit width of their size, which bounds how far below an address one can begin.
  std::map<int, ranges> by_size_;
};

} // namespace troupe::detail
