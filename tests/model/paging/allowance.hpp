#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace troupe::model::paging {

/// Pages of an allowance, which go back with the last copy.
using ticket = std::shared_ptr<const void>;

/// The test's own count of the pages that it may still take. Thread-safe.
class allowance {
public:
  explicit allowance(std::size_t pages)
      : left_(std::make_shared<std::atomic<std::size_t>>(pages)) {}

  /// Null if there are not so many. The ticket keeps `other` too.
  [[nodiscard]] ticket take(std::size_t pages, ticket other = {}) const {
    std::size_t before = *left_;
    do {
      if (before < pages)
        return nullptr;
    } while (!left_->compare_exchange_weak(before, before - pages));
    return {left_.get(),
            [left = left_, pages, other = std::move(other)](auto*) { *left += pages; }};
  }

private:
  std::shared_ptr<std::atomic<std::size_t>> left_;
};

} // namespace troupe::model::paging
