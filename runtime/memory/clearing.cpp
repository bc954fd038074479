#include "runtime/memory/clearing.hpp"

#include "actors/heap/aliases.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

/// How many clears may go past a stream's `max_backlog`, since a full stream must still allocate.
constexpr std::size_t extra_backlog = 16'384;

status launch_clear(const stream_state& stream, extent memory) {
  const side where = stream.device.where.on_host() ? side::host : side::device;
  return stream.device.driver->fill(stream.facts.native, memory.begin, 0, memory.size(), where);
}

/// For memory that its owner may touch ahead of the stream's queue.
void clear_now(stream_state& stream, extent memory) {
  const stream_guard here{stream};
  if (task_on(stream) == nullptr && stream.device.driver->traits().asynchronous) {
    stream.note_host_launches();
    if (stream.captured.is_open() || captures_unannounced(stream))
      throw error{errc::would_block, "cannot clear another tenant's bytes on " +
                                         to_string(stream.device.where) +
                                         " while the stream is capturing"};
  }
  if (const status launched = launch_clear(stream, memory); !launched)
    throw stream.device.fail(launched, "clearing another tenant's bytes");
}

/// Nothing that waits for this command would see its failure, so that loses the device.
command_id queue_clear(stream_state& stream, extent memory) {
  command_ptr clear = make_command();
  clear->name = "clear";
  clear->body = [&stream, memory](task&) {
    if (const status launched = launch_clear(stream, memory); !launched)
      stream.device.lose(launched);
  };
  if (!stream.try_number(*clear, stream.device.runtime.settings.max_backlog + extra_backlog))
    throw error{errc::would_block, "cannot clear another tenant's bytes on " +
                                       to_string(stream.device.where) +
                                       ": the stream is too far behind"};
  const command_id position = clear->result->command;
  stream.send(std::move(clear));
  return position;
}

// The memory's earlier work is on this stream, or has finished.
command_id clear_in_stream_order(timeline& timeline, block& allocated) {
  allocated.users.reserve(&timeline);
  allocated.writes.reserve(&timeline);
  const command_id clear = queue_clear(*timeline.stream, allocated.foreign);
  if (allocated.owner->timeline == &timeline) {
    // As the work of an earlier owner, it keeps neither the block nor its charge after a drop.
    allocated.ready_after = clear.number;
  } else {
    allocated.users.raise(clear);
    allocated.writes.raise(clear);
  }
  return clear;
}

/// An access to all of a region reaches each of its buffers, so they share one tag.
tenant_tag& tenants_of(block& touched) noexcept {
  return touched.purpose == block_purpose::paged ? region_block::of(touched).region().whole->tenants
                                                 : touched.tenants;
}

/// A replay may write on any buffer of its pool, so no clearing could keep two tenants apart there.
void claim_pool(const budget_state& tenant, graph_pool_state& pool) {
  if (!pool.whole.tenants.claim(tenant.tenant))
    throw error{errc::not_supported, "the budget \"" + tenant.name +
                                         "\" cannot allocate in a graph pool that another budget "
                                         "uses; give each tenant a pool of its own"};
}

} // namespace

void spread_tenants(const device_state& device, const budget_state* tenant,
                    std::span<const access> accesses) {
  // Each device numbers its own tenants.
  const auto across = [&](const block& other, tenant_id id) {
    return id == no_tenant || &other.owner->device == &device ? id : several_tenants;
  };
  tenant_id seen = tenant != nullptr ? tenant->tenant : no_tenant;
  for (const access& each : accesses)
    if (each.mode() != access_mode::overwrite)
      for_each_block(handle_access::block_of(each), [&](block& source) {
        seen = either(seen, across(source, tenants_of(source).get()));
      });
  if (seen == no_tenant)
    return;
  for (const access& each : accesses)
    if (each.mode() != access_mode::read)
      for_each_block(handle_access::block_of(each),
                     [&](block& target) { tenants_of(target).add(across(target, seen)); });
}

void clear_pinned(const block& allocated) noexcept {
  const budget_state* tenant = tasks_budget(allocated.owner->device);
  if (tenant != nullptr && tenant->clears && allocated.purpose == block_purpose::buffer)
    std::fill(allocated.memory.begin, allocated.memory.end, std::byte{});
}

void clear_for(const budget_state& tenant, block& allocated, const block_owner& asked_of) {
  if (asked_of.pool != nullptr)
    claim_pool(tenant, *asked_of.pool);
  if (tenant.clears && !allocated.foreign.empty()) {
    if (asked_of.rule == reuse_rule::in_stream_order)
      clear_in_stream_order(*asked_of.timeline, allocated);
    else
      clear_now(asked_of.pool != nullptr ? running_task->stream : *asked_of.timeline->stream,
                allocated.foreign);
  }
  // In a pool the clearing is a part of the graph, which may never be launched.
  allocated.cleared = tenant.clears && asked_of.pool == nullptr;
  allocated.tenants.set(tenant.tenant);
}

command_id clear_for_waiter(const budget_state& tenant, block& allocated,
                            const block_owner& asked_of) {
  command_id queued;
  if (tenant.clears && !allocated.foreign.empty() && asked_of.rule == reuse_rule::once_issued) {
    queued = clear_in_stream_order(*asked_of.timeline, allocated);
    allocated.foreign = {};
  }
  clear_for(tenant, allocated, asked_of);
  return queued;
}

void clear_scratch(const task_state& user, extent memory, tenant_tag& holders) {
  assert(running_task == &user);
  const budget_state* tenant = tasks_budget(user.stream.device);
  if (tenant == nullptr || holders.get() == tenant->tenant || memory.empty())
    return;
  if (tenant->clears && user.stream.device.tenants.get() != tenant->tenant)
    clear_now(user.stream, memory);
  holders.set(tenant->clears ? tenant->tenant : several_tenants);
}

} // namespace troupe::detail
