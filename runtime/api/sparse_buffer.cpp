#include "troupe/sparse_buffer.hpp"

#include "actors/shared/sparse_block.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/async_allocation.hpp"
#include "runtime/memory/regions.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe {
namespace {

/// No heap counts it among the buffers that outlive a shutdown, so it keeps the runtime itself.
struct owned_sparse_block final : detail::sparse_block {
  using sparse_block::sparse_block;

  void release(block&) noexcept override {
    const auto own_runtime = std::move(runtime);
    const auto own_budget = std::move(open_budget);
    const auto last_share = std::move(self);
    writer.reset();
    std::vector<detail::command_id> uses = last_uses(*this);
    note_early_return(uses);
    device.tell_pager(detail::drop_sparse{last_share, std::move(uses)});
  }

  [[nodiscard]] std::shared_ptr<const void> share_record() const noexcept override { return self; }

  // Its buffer's shares.
  std::shared_ptr<owned_sparse_block> self;
  std::shared_ptr<detail::runtime_state> runtime;
  std::shared_ptr<detail::budget_state> open_budget;
};

sparse_buffer make_sparse(detail::stream_state& on, std::size_t bytes,
                          std::shared_ptr<detail::budget_state> budget) {
  detail::device_state& device = on.device;
  require_paging(device, "a sparse buffer");
  const auto made = std::make_shared<owned_sparse_block>(device);
  made->requested_bytes = bytes;
  if (budget != nullptr) {
    made->charged_to = budget->shared_from_this();
    made->tenants.set(budget->tenant);
  }
  detail::ask<void>([&](detail::promise<void> answer) {
    device.tell_pager(detail::open_sparse{made, std::move(answer)});
  }).get();
  made->self = made;
  made->runtime = device.runtime.shared_from_this();
  made->open_budget = std::move(budget);

  sparse_buffer result;
  static_cast<buffer&>(result) = buffer_on(on, *made);
  return result;
}

owned_sparse_block& state_of(const sparse_buffer& handle) {
  detail::block* owned = detail::handle_access::block_of(handle);
  if (owned == nullptr || owned->purpose != detail::block_purpose::sparse)
    throw error{errc::invalid_argument,
                "the sparse buffer is empty: it was moved from or never allocated"};
  owned->owner->device.runtime.check_process();
  return static_cast<owned_sparse_block&>(*owned);
}

std::vector<detail::interval> intervals_of(const char* operation, std::span<const range> parts,
                                           std::size_t size) {
  std::vector<detail::interval> found;
  for (const range part : parts) {
    const bool to_the_end = part.count == std::dynamic_extent;
    if (part.offset > size || (!to_the_end && part.count > size - part.offset))
      throw error{errc::invalid_argument,
                  fmt::format("{}: the range of {} bytes from {} is outside a sparse buffer of {}",
                              operation, to_the_end ? "all" : std::to_string(part.count),
                              part.offset, size)};
    if (const detail::interval own{part.offset, to_the_end ? size : part.offset + part.count};
        !own.empty())
      found.push_back(own);
  }
  return found;
}

} // namespace

sparse_buffer stream::allocate_sparse(std::size_t bytes) const {
  const bool is_charged = tasks_budget(state().device) != nullptr;
  return make_sparse(state(), bytes,
                     is_charged ? detail::running_task->work.terms->budget : nullptr);
}

sparse_buffer stream::allocate_sparse(std::size_t bytes, const budget& charged) const {
  (void)budget_on(state().device, &charged);
  return make_sparse(state(), bytes, detail::handle_access::share_of(charged));
}

future<void> sparse_buffer::commit(std::span<const range> parts,
                                   const wait_options& options) const {
  owned_sparse_block& own = state_of(*this);
  if (options.budget != nullptr)
    throw error{errc::invalid_argument,
                "a commit takes no budget: a sparse buffer is charged to its own"};
  auto request = std::make_unique<detail::waiter>();
  request->commit =
      std::make_shared<detail::commit_order>(own.self, intervals_of("commit", parts, size()));
  const auto result = own.device.runtime.make_future_state<void>();
  request->budget = own.charged_to;
  request->on_success = std::make_shared<detail::job>();
  request->answer = result;
  enqueue_waiter(own.device, detail::memory_kind::main, std::move(request), options);
  return future<void>{result};
}

void sparse_buffer::decommit(std::span<const range> parts) const {
  owned_sparse_block& own = state_of(*this);
  std::vector<detail::interval> ranges = intervals_of("decommit", parts, size());
  std::vector<detail::command_id> uses = last_uses(own);
  note_early_return(uses);

  // After a shutdown there is nothing left to give back.
  detail::ask<void>([&](detail::promise<void> answer) {
    own.device.tell_pager(
        detail::decommit_ranges{&own, std::move(ranges), std::move(uses), std::move(answer)});
  });
}

std::size_t sparse_buffer::committed_bytes() const {
  return state_of(*this).committed_bytes.get();
}

std::size_t sparse_buffer::page_bytes() const {
  return state_of(*this).device.driver->traits().paging_page_bytes;
}

} // namespace troupe
