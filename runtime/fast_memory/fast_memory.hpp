#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/task.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace troupe::detail {

/// A stream's fast memory, kept as one of its resources, and so changed only by its tasks.
class fast_memory {
public:
  explicit fast_memory(task& first_user);
  fast_memory(const fast_memory&) = delete;
  fast_memory& operator=(const fast_memory&) = delete;
  ~fast_memory() { retire(); }

  // Each replaces the region, and returns the bytes that there now are. @pre The stream is drained.
  std::size_t take_from_device(std::size_t bytes, std::size_t library_bytes);
  std::size_t take_from_caller(buffer memory, std::size_t library_bytes);

  // A rebind has two halves, each in a task of its own stream. Neither waits.

  /// Releases the stream, which may get a new user, and keeps the region.
  void leave();

  /// Takes the region of one that has left its stream. If there is a region here, `left` keeps its
  /// own until it is destroyed, since the old stream's work may still be running.
  void inherit(fast_memory& left);

  [[nodiscard]] std::span<std::byte> library_share(const task_state& user);

private:
  struct order {
    std::size_t bytes = 0;
    std::size_t library_bytes = 0;
    friend bool operator==(const order&, const order&) = default;
  };

  [[nodiscard]] std::size_t quota_for(std::size_t bytes, std::size_t others_bytes) const noexcept;
  [[nodiscard]] std::size_t claim_quota(std::size_t bytes) noexcept;
  [[nodiscard]] buffer allocate(std::size_t bytes);
  [[nodiscard]] bool still_in_use(extent range) const;
  void retire() noexcept;
  void retire_and_await_free();
  void forget_freed() noexcept;
  void offer();
  status attach();
  void detach() noexcept;

  stream_state* stream_; // Null once it has left.
  device_state& device_;
  std::shared_ptr<fast_region> region_;
  std::size_t quota_ = 0;        // Its part of the device's `fast_bytes`.
  std::optional<order> granted_; // What `region_` answers, if it is troupe's own.
  std::vector<std::weak_ptr<const extent>> retired_;
};

} // namespace troupe::detail
