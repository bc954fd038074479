#pragma once

/// @file
/// Opt-in: needs the very CAF that troupe was built with. Link troupe::caf.

#include "troupe/caf/deliver.hpp"
#include "troupe/caf/interface.hpp"
#include "troupe/caf/options.hpp"
#include "troupe/caf/pieces.hpp"
#include "troupe/runtime.hpp"

#include <optional>
#include <vector>

namespace troupe {

/// Lets troupe's messages travel between processes. Call it before the actor system is made.
TROUPE_API void add_message_types(caf::actor_system_config& settings);

/// A runtime whose actors live in `system`, which must outlive it. They have threads of their own,
/// and `await_all_actors_done` does not count them. Throws as the constructor does.
[[nodiscard]] TROUPE_API runtime make_runtime(caf::actor_system& system, config settings = {});

/// Serves a device of any runtime, on a thread of its own. May wait for the driver. Throws as
/// `device::make_stream` does, and `invalid_argument` for no streams or an empty task.
[[nodiscard]] TROUPE_API device_actor spawn_device(caf::actor_system& system, const device& served,
                                                   device_actor_options options = {});

/// Lists those of `devices` that have not ended, for as long as there is a handle to it.
[[nodiscard]] TROUPE_API node_actor spawn_node(caf::actor_system& system,
                                               std::vector<device_actor> devices);

/// With the same code and message. It can be compared with an `errc`.
[[nodiscard]] TROUPE_API caf::error to_caf(const error& failure);

/// The reverse. Nothing if `failure` is not troupe's, such as the timeout of a `request`.
[[nodiscard]] TROUPE_API std::optional<error> from_caf(const caf::error& failure);

} // namespace troupe
