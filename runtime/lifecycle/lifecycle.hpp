#pragma once

#include "actors/shared/runtime_state.hpp"

#include <cstddef>
#include <memory>

namespace troupe::detail {

/// Checks the settings, starts the first actors, and makes the runtime known to the handlers for
/// `fork` and `exit`. `hosts` may be null.
std::shared_ptr<runtime_state> start_runtime(config settings, caf::actor_system* hosts);

/// What `runtime::shutdown` does.
void shut_down(const std::shared_ptr<runtime_state>& runtime) noexcept;

/// Whether the host is capturing on a stream, whose work a shutdown could not wait for.
bool is_capturing(runtime_state& runtime);

/// `shut_down` for an exit handler. Later handlers may still use any live block, so those stay. If
/// the host has left a stream capturing, the runtime is left to end with the process.
void shut_down_for_exit(const std::shared_ptr<runtime_state>& runtime) noexcept;

/// A vendor's library tears itself down in an exit handler that it registers on first use, and so
/// before the destructor of a static runtime. Call this after such a first use: runtimes with a GPU
/// then shut down ahead of that handler. Only the first call with each `key` does anything.
void shut_down_before_exit_of(std::size_t key);

} // namespace troupe::detail
