#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/access.hpp"
#include "troupe/stream.hpp"

#include <map>
#include <memory>
#include <span>
#include <vector>

namespace troupe::detail {

/// What is behind a `graph`. It changes only during its capture.
struct graph_state {
  /// Throws unless `on` can capture into `into`, or a new pool if that is empty.
  graph_state(stream on, const graph_pool& into, std::span<const access> declared);
  graph_state(const graph_state&) = delete;
  graph_state& operator=(const graph_state&) = delete;
  ~graph_state();

  /// Repeats the access in each replay, and so shares its buffer. Accesses to one buffer merge.
  void add(const access& repeated);

  stream origin;
  std::shared_ptr<graph_pool_state> pool;
  std::vector<access> accesses;
  std::vector<buffer> shares;
  std::vector<task_body> closures;

  /// Launched in turn. A capture is cut wherever a resource had to be made.
  std::vector<native_graph> pieces;
  bool launchable = false; ///< If not, the host has the native graph.

private:
  // Where each block is in `accesses`. A use has a place of its own, since it merges with no read.
  std::map<std::pair<const block*, bool>, std::size_t> declared_;
};

/// The graph, if it is one that `stream` can replay. Throws `invalid_argument`.
const graph_state& replayable_on(const stream_state& stream, const graph_state* graph);

/// Another owner for a block that a buffer owns.
buffer share(block& owned) noexcept;

} // namespace troupe::detail
