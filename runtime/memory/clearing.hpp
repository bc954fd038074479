#pragma once

// Keeping one tenant's bytes from the next.

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

/// Makes a new block the tenant's, and clears its `foreign` part before anything that its owner may
/// do with a block of `asked_of`. If it throws, the block still counts as its earlier tenants'.
void clear_for(const budget_state& tenant, block& allocated, const block_owner& asked_of);

/// The same for a request that can wait, with no launch from this thread. The program must not have
/// the block until the command that this gives has finished.
[[nodiscard]] command_id clear_for_waiter(const budget_state& tenant, block& allocated,
                                          const block_owner& asked_of);

/// The same for memory that a stream lends to one task after another. `holders` is for that memory
/// alone, and begins as nobody's. @pre `user` is running on this thread.
void clear_scratch(const task_state& user, extent memory, tenant_tag& holders);

} // namespace troupe::detail
