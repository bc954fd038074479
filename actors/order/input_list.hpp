#pragma once

#include "actors/order/outcome.hpp"

#include <array>
#include <memory>
#include <vector>

namespace troupe::detail {

/// The writers of what a command reads. Most commands have few, and those cost no allocation.
class input_list {
public:
  void add(const std::shared_ptr<const outcome>& writer) {
    for (auto& place : first_) {
      if (place == nullptr)
        place = writer;
      if (place == writer)
        return;
    }
    rest_.push_back(writer);
  }

  /// Of the first that has failed so far, or null.
  [[nodiscard]] const error* failure() const noexcept {
    const error* why = failure_in(first_);
    return why != nullptr ? why : failure_in(rest_);
  }

private:
  template <class Writers>
  static const error* failure_in(const Writers& writers) noexcept {
    for (const auto& writer : writers)
      if (const error* why = writer != nullptr ? writer->failure.get() : nullptr)
        return why;
    return nullptr;
  }

  std::array<std::shared_ptr<const outcome>, 2> first_;
  std::vector<std::shared_ptr<const outcome>> rest_;
};

} // namespace troupe::detail
