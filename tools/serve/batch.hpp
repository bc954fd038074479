#pragma once

#include "tools/serve/tensor.hpp"

#include <memory>

namespace serve {

/// The size of some inputs, which is what their need for memory goes by.
struct extent {
  std::size_t row_bytes = 0;
  std::size_t rows = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that a defaulted <=> compares with.
  friend auto operator<=>(const extent&, const extent&) = default;
};

/// The inputs of one or more requests, which run as one by stacking their rows.
class batch {
public:
  explicit batch(std::shared_ptr<const tensors> first);

  /// Whether `other` has rows, as this does, and agrees with it in every other dimension.
  [[nodiscard]] bool accepts(const tensors& other) const;

  /// @pre It accepts them.
  void add(std::shared_ptr<const tensors> other);

  /// Inputs that have no first dimension in common count as one row.
  [[nodiscard]] extent size() const { return size_; }

  [[nodiscard]] std::shared_ptr<const tensors> merge() const;

  /// Gives each request its rows. Throws if there are several and the rows do not add up.
  [[nodiscard]] std::vector<tensors> split(tensors outputs) const;

private:
  std::vector<std::shared_ptr<const tensors>> parts_;
  extent size_;
};

/// The first dimension that all of these have, or zero.
std::size_t rows_of(const tensors& all);

} // namespace serve
