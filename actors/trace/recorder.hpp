#pragma once

#include "actors/sync/this_thread.hpp"
#include "actors/trace/events.hpp"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace troupe::detail {

/// Keeps events of a run, in memory of a fixed size. Any thread may add one, and none waits.
///
/// What happens before something else is recorded before it. Once the memory is full nothing more
/// is recorded, so the events are always a whole beginning of the run, which can be replayed.
class recorder {
public:
  struct entry {
    event::any what;
    std::chrono::nanoseconds at; ///< Since the recorder began. It never decreases.
    thread_id thread;
    std::string_view text;
  };

  /// Touches its memory only as it fills. Throws `out_of_memory` if there are no addresses for it.
  recorder(std::string folder, std::size_t max_bytes);
  recorder(const recorder&) = delete;
  recorder& operator=(const recorder&) = delete;
  ~recorder();

  [[gnu::cold]] void add(const event::any& what, std::string_view text = {},
                         thread_id thread = this_thread_id()) noexcept;

  /// A block with no memory is left out.
  [[gnu::cold]] void allocated(const block& granted, thread_id asker) noexcept;

  /// Where the events end now.
  [[nodiscard]] std::size_t position() const noexcept { return taken_; }

  /// Whether no event up to there was lost.
  [[nodiscard]] bool is_whole(std::size_t position) const noexcept { return position <= size_; }

  /// Visits the events before `position`. It may wait for a thread that is still writing one.
  void read(std::size_t position, const std::function<void(const entry&)>& visit) const;

  const std::string folder;
  const std::chrono::system_clock::time_point began = std::chrono::system_clock::now();

private:
  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  const std::size_t size_;
  std::byte* memory_;
  std::atomic<std::size_t> taken_{0};
};

} // namespace troupe::detail
