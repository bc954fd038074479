#pragma once

#include "troupe/caf/messages.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace cluster {

/// What a scheduler knows of one device: its last report, and its own jobs there now.
class device_load {
public:
  void update(troupe::device_report latest) {
    others_bytes_ = minus(latest.limit_bytes - latest.free_bytes, own_bytes_);
    others_jobs_ = minus(latest.unfinished_tasks, own_jobs_);
    report_ = std::move(latest);
  }

  void add_job(std::uint64_t bytes) noexcept {
    ++own_jobs_;
    own_bytes_ += bytes;
  }

  void remove_job(std::uint64_t bytes) noexcept {
    --own_jobs_;
    own_bytes_ -= bytes;
  }

  /// It has refused such a job for good, as when the rounding to pages leaves no room.
  void rule_out(std::uint64_t bytes) noexcept {
    too_many_bytes_ = std::min(too_many_bytes_, bytes);
  }

  /// Whether it could run such a job if it were idle. Until it has reported, it might.
  [[nodiscard]] bool might_run(const std::string& task, std::uint64_t bytes) const {
    return !lost && bytes < too_many_bytes_ &&
           (!report_ ||
            (bytes <= report_->client_limit_bytes && std::ranges::count(report_->tasks, task) > 0));
  }

  /// Two jobs for each stream hide the copies. More would only be stuck if the device is slow.
  [[nodiscard]] bool can_take(const std::string& task, std::uint64_t bytes) const {
    return report_ && might_run(task, bytes) && bytes <= free_bytes() &&
           own_jobs_ < 2 * report_->streams;
  }

  // @pre It has reported.
  [[nodiscard]] std::uint64_t free_bytes() const noexcept {
    return minus(report_->limit_bytes, others_bytes_ + own_bytes_);
  }
  [[nodiscard]] double jobs_per_stream() const noexcept {
    return static_cast<double>(own_jobs_ + others_jobs_) / static_cast<double>(report_->streams);
  }

  bool lost = false;

private:
  static std::uint64_t minus(std::uint64_t a, std::uint64_t b) noexcept {
    return a - std::min(a, b);
  }

  std::optional<troupe::device_report> report_;
  std::uint64_t too_many_bytes_ = UINT64_MAX;
  std::uint64_t own_jobs_ = 0;
  std::uint64_t own_bytes_ = 0;
  std::uint64_t others_jobs_ = 0;
  std::uint64_t others_bytes_ = 0;
};

/// Of the devices that can take a job now, the one with the shortest queue, and then the most room.
inline std::optional<std::size_t> place(std::span<const device_load> devices,
                                        const std::string& task, std::uint64_t bytes) {
  const auto rank = [&](std::size_t index) {
    return std::pair{devices[index].jobs_per_stream(), ~devices[index].free_bytes()};
  };
  std::optional<std::size_t> best;
  for (std::size_t index = 0; index < devices.size(); ++index)
    if (devices[index].can_take(task, bytes) && (!best || rank(index) < rank(*best)))
      best = index;
  return best;
}

} // namespace cluster
