#pragma once

#include "troupe/access.hpp"
#include "troupe/fwd.hpp"

#include <array>
#include <concepts>
#include <memory>
#include <span>

namespace troupe {

/// Memory that is set aside for graphs, whose addresses are fixed when they are captured.
///
/// Graphs that share a pool share what each of them frees, so their replays run one at a time, and
/// a replay may overwrite any of the pool's buffers that was not live during its capture.
///
/// A shared, thread-safe handle, made by `device::make_graph_pool`. Its memory becomes ordinary
/// cache once the last copy and the last graph have gone and their replays have finished.
class graph_pool {
public:
  /// An empty handle. A capture that is given one makes a pool of its own.
  graph_pool() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const graph_pool&, const graph_pool&) = default;

private:
  friend detail::handle_access;

  std::shared_ptr<detail::graph_pool_state> state_;
};

/// Captured work and all that it needs: its pool, the buffers that it declared or allocated, and
/// the stream that it was captured on, which it keeps open for the sake of its library handles.
///
/// A shared, thread-safe handle. It may go at any time; replays keep it until they have finished.
class graph {
public:
  /// An empty handle, which cannot be launched.
  graph() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const graph&, const graph&) = default;

private:
  friend detail::handle_access;

  std::shared_ptr<const detail::graph_state> state_;
};

/// Surrounds a capture that the program begins and ends itself, on this thread.
///
/// While it is open, troupe puts nothing of its own on the stream, and what this thread allocates
/// there comes from the pool. `stream::run` can use the library handles that exist already. Both it
/// and `stream::record` add their accesses to the graph. The thread counts as inside a task. Other
/// streams that join the capture can `record`, but cannot allocate.
class TROUPE_API capture_scope {
public:
  /// Blocks until the stream's earlier work has finished. `accesses` are what a replay touches.
  /// Throws as `stream::run` does, and `not_supported` on a device without graphs.
  capture_scope(const stream& on, const graph_pool& pool, std::span<const access> accesses);

  template <std::derived_from<access>... Accesses>
  capture_scope(const stream& on, const graph_pool& pool, const Accesses&... accesses)
      : capture_scope(on, pool, std::array<access, sizeof...(Accesses)>{accesses...}) {}

  capture_scope(const capture_scope&) = delete;
  capture_scope& operator=(const capture_scope&) = delete;

  /// Without `end`, it keeps nothing, and discards a capture that is still open.
  /// @pre On the thread that made it.
  ~capture_scope();

  /// Ends the scope. Keep the result for as long as the program's own graph may be launched, and
  /// pass it to `stream::record` before each launch. Throws `invalid_argument` if the stream is
  /// still capturing, on another thread, or the second time.
  [[nodiscard]] graph end();

private:
  struct state;

  std::unique_ptr<state> state_;
};

} // namespace troupe
