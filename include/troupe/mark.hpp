#pragma once

#include "troupe/future.hpp"

#include <memory>

namespace troupe {

/// The position of one command in its stream. Copyable and thread-safe. An empty mark is finished.
///
/// If the command fails, and its marks and the buffers that it wrote all go unread, the next `sync`
/// reports that.
class TROUPE_API mark {
public:
  mark() noexcept = default;

  /// Whether the device has finished the command, with or without an error. Never waits.
  [[nodiscard]] bool finished() const noexcept;

  /// Completes when the command has finished, with its error if it failed.
  [[nodiscard]] future<void> sync() const;

private:
  friend detail::handle_access;

  std::shared_ptr<detail::runtime_state> runtime_;
  std::shared_ptr<const detail::outcome> outcome_;
};

} // namespace troupe
