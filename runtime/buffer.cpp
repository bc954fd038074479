#include "troupe/buffer.hpp"

#include "actors/device/drop.hpp"
#include "runtime/completion.hpp"
#include "runtime/handles.hpp"

namespace troupe {
namespace {

bool has_memory(const detail::block* owned) noexcept {
  return owned != nullptr && !owned->home->device.memory_closed.load(std::memory_order_relaxed);
}

detail::block& require(detail::block* owned) {
  if (owned == nullptr)
    throw error{errc::invalid_argument,
                "the buffer is empty: it was moved from or never allocated"};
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
  const detail::home& heap = *require(block_).home;
  return heap.device.place_of(heap.kind);
}

stream buffer::stream() const {
  const detail::block& owned = require(block_);
  if (owned.stream == nullptr || !owned.stream->retain(owned.stream_generation))
    return {};
  return detail::handles::make_stream(*owned.stream);
}

future<void> buffer::idle() const {
  const detail::block& owned = require(block_);
  std::vector<detail::stamp> commands{{owned.home->line, owned.ready_after}};
  owned.users.for_each([&](detail::stamp user) { commands.push_back(user); });
  return after(owned.home->device.runtime, std::move(commands), verdict_of(owned.writer));
}

void buffer::drop() noexcept {
  detail::drop(*block_);
}

} // namespace troupe
