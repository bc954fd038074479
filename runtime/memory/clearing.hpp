#pragma once

// Keeping one tenant's bytes from the next.

#include "actors/shared/runtime_state.hpp"
#include "troupe/access.hpp"

#include <span>

namespace troupe::detail {

/// Makes a new block the tenant's, and clears its `foreign` part before anything that its owner may
/// do with a block of `asked_of`. If it throws, the block still counts as its earlier tenants'.
void clear_for(const budget_state& tenant, block& allocated, const block_owner& asked_of);

/// The same for a request that can wait, with no launch from this thread. The program must not have
/// the block until the command that this gives has been issued.
[[nodiscard]] command_id clear_for_waiter(const budget_state& tenant, block& allocated,
                                          const block_owner& asked_of);

/// The same for memory that a stream lends to one task after another. `holders` is for that memory
/// alone, and begins as nobody's. @pre `user` is running on this thread.
void clear_scratch(const task_state& user, extent memory, tenant_tag& holders);

/// Notes that what a command writes may hold the bytes of its own tenant, which may be null, and of
/// those whose buffers it reads. @pre The accesses have been checked.
void spread_tenants(const device_state& device, const budget_state* tenant,
                    std::span<const access> accesses);

/// Clears new pinned memory if a tenant's task is to have it, since every tenant's transfers use
/// it.
void clear_pinned(const block& allocated) noexcept;

} // namespace troupe::detail
