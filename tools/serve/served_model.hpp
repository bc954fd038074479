#pragma once

#include "tools/serve/estimates.hpp"
#include "tools/serve/model.hpp"

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace serve {

struct model_id {
  std::string name;
  std::uint64_t version = 1;

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that a defaulted <=> compares with.
  friend auto operator<=>(const model_id&, const model_id&) = default;
};

/// How often something happened, and how long that took in all.
struct total_time {
  void add(std::chrono::nanoseconds taken) {
    ++count;
    sum += taken;
  }

  std::uint64_t count = 0;
  std::chrono::nanoseconds sum{};
};

/// What a model has done since the server started, over all its sessions.
struct model_counts {
  // Requests.
  total_time succeeded;
  total_time failed;
  total_time queued;
  total_time computed;
  std::size_t waiting = 0; ///< Now, for it to be loaded or restored.
  std::chrono::system_clock::time_point last_request{};

  std::uint64_t rows = 0;
  std::uint64_t batches = 0;

  std::uint64_t sessions = 0;
  std::uint64_t restores = 0;

  // Of the sessions that have been unloaded or replaced.
  std::uint64_t earlier_loaded_bytes = 0;
  std::uint64_t earlier_evictions = 0;
};

/// A loaded model, which its requests and batches keep. For the event loop's thread.
struct served_model {
  model_id id;
  std::unique_ptr<model> engine;
  std::shared_ptr<model_counts> counts;
  std::size_t max_batch = 1; ///< Requests are merged up to this many rows.
  estimates needs{};
};

} // namespace serve
