#pragma once

#include "actors/order/command_id.hpp"
#include "actors/sync/flag.hpp"
#include "actors/sync/nofail.hpp"
#include "troupe/error.hpp"

#include <array>
#include <atomic>
#include <memory>
#include <vector>

namespace troupe::detail {

class failure_report;

/// Keeps the first error that it is given. Thread-safe.
class first_error {
public:
  first_error() = default;
  first_error(const first_error&) = delete;
  first_error& operator=(const first_error&) = delete;
  ~first_error() { delete get(); }

  [[nodiscard]] const error* get() const noexcept { return error_.load(std::memory_order_acquire); }

  /// Returns whether `why` was the first.
  bool set(const error& why) {
    const error* none = nullptr;
    const auto* copy = nofail([&] { return new error{why}; });
    const bool first = error_.compare_exchange_strong(none, copy);
    if (!first)
      delete copy;
    return first;
  }

private:
  std::atomic<const error*> error_{nullptr};
};

/// What became of a command. Shared by its marks and by the buffers that it wrote. A task's failure
/// is here by the time it is issued, and a device's by the time it has finished.
struct outcome {
  command_id command;
  first_error failure;
  std::shared_ptr<failure_report> report; ///< Set before `failure` is, if at all.
  flag expected; ///< The program has asked for the failure that is to come, or knows of it.
};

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

  /// The first that has failed so far, or null.
  [[nodiscard]] const outcome* failed() const noexcept {
    const outcome* found = failed_in(first_);
    return found != nullptr ? found : failed_in(rest_);
  }

private:
  template <class Writers>
  static const outcome* failed_in(const Writers& writers) noexcept {
    for (const auto& writer : writers)
      if (writer != nullptr && writer->failure.get() != nullptr)
        return writer.get();
    return nullptr;
  }

  std::array<std::shared_ptr<const outcome>, 2> first_;
  std::vector<std::shared_ptr<const outcome>> rest_;
};

} // namespace troupe::detail
