#pragma once

#include "actors/protocol/outcome.hpp"
#include "actors/protocol/stamp.hpp"
#include "devices/driver.hpp"
#include "troupe/buffer.hpp"
#include "troupe/detail/callable.hpp"

#include <memory>
#include <typeindex>
#include <vector>

namespace troupe::detail {

/// One piece of work for a stream. It goes from the caller to the stream's actor, and from there to
/// the watcher, which destroys it when the device has finished.
struct command {
  std::shared_ptr<outcome> result;
  std::vector<stamp> waits;                           ///< At most one for each other timeline.
  std::vector<std::shared_ptr<const outcome>> inputs; ///< The writers of what it reads.
  callable<task&> body;                               ///< Empty for a bare wait.
};

/// A stream's library handles and the like, in the order they were made.
using resource_list = std::vector<std::pair<std::type_index, std::shared_ptr<void>>>;

/// What is behind a `task` while its body runs.
struct task_state {
  stream_state& stream;
  native_stream native;
  resource_list& resources;
  const std::shared_ptr<outcome>& result;
  std::vector<buffer> temporaries{};
};

/// The task whose body this thread is in, if any.
inline thread_local const task_state* running_task = nullptr;

} // namespace troupe::detail
