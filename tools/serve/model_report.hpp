#pragma once

#include "tools/serve/served_model.hpp"

#include <string>

namespace serve {

/// A model is ready if it takes requests, which one that nobody has asked for yet does.
enum class model_state { ready, loading, unavailable };

/// One version of a model at one moment, for the index, the statistics and the metrics.
struct model_report {
  model_id id;
  model_state state = model_state::ready;
  std::string reason{};
  model_counts counts{};
  troupe::region_stats weights{}; ///< Its totals are over all its sessions.
};

} // namespace serve
