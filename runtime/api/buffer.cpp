#include "troupe/buffer.hpp"

#include "actors/heap/aliases.hpp"
#include "actors/shared/block_usage.hpp"
#include "actors/shared/drop.hpp"
#include "runtime/core/completion.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/core/writers.hpp"
#include "runtime/graphs/capture.hpp"

#include <cassert>

namespace troupe {
namespace {

bool has_memory(const detail::block* owned) noexcept {
  if (owned == nullptr || !owned->owner->device.memory_closed.is_set())
    return owned != nullptr;
  return owned->purpose == detail::block_purpose::wrapped &&
         (owned->aliases == nullptr || owned->aliases->buffers.empty());
}

/// Gives up one share of a block that graphs own too. Returns whether it was the last.
bool give_up_share(detail::block& shared) noexcept {
  if (detail::running_task != nullptr && detail::running_task->capture != nullptr)
    detail::running_task->capture->dropping(shared);
  return shared.graphs.give_up();
}

detail::block& require(detail::block* owned) {
  if (owned == nullptr)
    throw error{errc::invalid_argument,
                "the buffer is empty: it was moved from or never allocated"};
  owned->owner->device.runtime.check_process();
  return *owned;
}

} // namespace

void* buffer::data() const noexcept {
  return has_memory(block_) ? block_->memory.begin : nullptr;
}

std::size_t buffer::size() const noexcept {
  return block_ != nullptr ? block_->requested_bytes : 0;
}

void* buffer::base() const noexcept {
  return has_memory(block_) ? block_->base : nullptr;
}

place buffer::place() const {
  const detail::block_owner& heap = *require(block_).owner;
  return heap.device.place_of(heap.kind);
}

stream buffer::stream() const {
  const detail::block& owned = require(block_);
  if (owned.stream == nullptr || !owned.stream->retain(owned.stream_generation))
    return {};
  return detail::handle_access::make_stream(*owned.stream);
}

future<void> buffer::idle() const {
  detail::block& owned = require(block_);
  std::vector<std::shared_ptr<const detail::outcome>> writers;
  for_each_writer(owned, [&](const auto& each) { writers.push_back(each); });
  return after(owned.owner->device.runtime, last_uses(owned),
               [writers = std::move(writers)](detail::future_core& answer) {
                 for (const auto& each : writers)
                   pass_failure(*each, answer);
               });
}

void buffer::drop() noexcept {
  detail::block& owned = *block_;
  if (owned.owner->device.runtime.is_inherited())
    return;
  if (owned.graphs.is_shared() && !give_up_share(owned))
    return;
  owned.drops.set(owned.drops.get() + 1);
  if (!owned.host_uses.empty() && !fence_host_uses(owned))
    return;
  if (owned.usage)
    owned.usage->note_drop(owned);
  assert(owned.host_uses.empty());
  owned.owner->release(owned);
}

} // namespace troupe
