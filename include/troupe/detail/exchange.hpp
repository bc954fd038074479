#pragma once

// The lifetimes of tensors that are exchanged with other libraries.

#include "troupe/detail/callable.hpp"
#include "troupe/fwd.hpp"

#include <memory>

namespace troupe::detail {

/// Keeps a buffer's memory valid for as long as the result lasts, whatever becomes of the buffer,
/// the runtime and the consumer's native stream. Records the access for `consumer`, unless
/// that is empty. Throws as `stream::record` does.
TROUPE_API std::shared_ptr<void> lend(const access& declared, const stream& consumer);

/// False if the access has bytes of a sparse buffer that are not committed. Asks the device's
/// actor.
TROUPE_API bool is_committed(const access& declared);

/// Has a wrapped buffer refuse every later `write` and `overwrite`.
TROUPE_API void forbid_writes(buffer& wrapped) noexcept;

/// Gives `deleter`, made safe to call on any thread while this process's Python interpreter ends.
TROUPE_API job guard_against_python_exit(job deleter);

} // namespace troupe::detail
