#include "runtime/fast_memory/fast_region.hpp"

#include "actors/shared/block_usage.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/clearing.hpp"

#include <bit>
#include <cassert>

namespace troupe::detail {

/// Once dropped it never changes, and stays as the record of the work on its bytes.
/// It is its own owner, with the rules of the heap that it stands in for.
struct planned_block final : block, block_owner {
  explicit planned_block(const block_owner& heap) noexcept : block_owner(heap) { owner = this; }

  void release(block&) noexcept override {
    const auto kept_region = std::move(region);
    const auto kept_self = std::move(self);
    writer.reset();
    aliases = nullptr;
    dropped.set();
  }

  [[nodiscard]] std::shared_ptr<const void> share_record() const noexcept override { return self; }

  flag dropped;

  // Its buffer's shares.
  std::shared_ptr<planned_block> self;
  std::shared_ptr<fast_region> region;
};

namespace {

std::size_t past_granule(const std::byte* address) noexcept {
  return std::bit_cast<std::uintptr_t>(address) % granule;
}

extent extent_of(const buffer& memory) {
  std::byte* begin = handle_access::block_of(memory)->memory.begin;
  return {begin, begin + memory.size()};
}

} // namespace

fast_region::fast_region(buffer memory, bool from_reaper, std::size_t library_bytes)
    : memory_(std::move(memory)), from_reaper_(from_reaper),
      whole_(std::make_shared<extent>(extent_of(memory_))) {
  device_state& device = handle_access::block_of(memory_)->owner->device;
  wrap_ = handle_access::make_device(device).wrap(whole_->begin, whole_->size());
  for_blocks_ = *handle_access::block_of(wrap_)->aliases;
  for_blocks_.planned = true;
  for_blocks_.listing.reset(); // `wrap_` has it, and keeps the device that it needs.
  for_blocks_.writes.clear();

  // The library's share is the tail, and gains whatever the rounding leaves over.
  std::byte* begin =
      whole_->begin + std::min((granule - past_granule(whole_->begin)) % granule, whole_->size());
  const std::size_t aligned = extent{begin, whole_->end}.size();
  const std::size_t plannable = (aligned - std::min(library_bytes, aligned)) / granule * granule;
  plannable_ = {begin, begin + plannable};
  if (library_bytes != 0)
    library_ = {plannable_.end, whole_->end};
  tenants_.set(plannable_, several_tenants);
}

std::span<std::byte> fast_region::library_share(const task_state& user) {
  clear_scratch(user, {library_.data(), library_.data() + library_.size()}, library_tenants_);
  handle_access::block_of(memory_)->tenants.add(library_tenants_.get());
  return library_;
}

fast_region::~fast_region() {
  block& all = *handle_access::block_of(memory_);
  device_state& device = all.owner->device;
  if (device.runtime.is_inherited())
    return;
  std::vector<command_id> uses = nofail([this] { return last_uses(); });
  for (const command_id use : uses)
    all.users.raise(use);
  for (const auto& [begin, each] : stretches_)
    all.tenants.add(each.owner->tenants.get());
  when_finished(std::move(uses), [&device, whole = std::move(whole_), from_reaper = from_reaper_] {
    if (from_reaper)
      device.reaper.send(free_fast_memory{whole->begin});
  });
}

block* fast_region::claim(std::size_t offset, std::size_t bytes, block_owner& heap) {
  assert(bytes != 0 && offset + bytes <= plannable_.size());
  const extent range{plannable_.begin + offset, plannable_.begin + offset + block_size_for(bytes)};
  std::uint64_t ready_after = 0;
  for (auto at = std::make_reverse_iterator(stretches_.lower_bound(range.end));
       at != stretches_.rend() && at->second.end > range.begin; ++at) {
    const planned_block& former = *at->second.owner;
    const auto follows = former.dropped.is_set() ? reusable_after(former, heap) : std::nullopt;
    if (!follows)
      return nullptr;
    ready_after = std::max(ready_after, *follows);
    former.leave_tenants_in(tenants_, range.within({at->first, at->second.end}));
    handle_access::block_of(memory_)->tenants.add(former.tenants.get());
  }

  auto made = std::make_shared<planned_block>(heap);
  made->aliases = &for_blocks_;
  if (has_unfinished_users(*made)) // Through a wrap.
    return nullptr;
  hand_over(range, made);
  made->memory = range;
  made->base = handle_access::block_of(memory_)->base;
  made->ready_after = ready_after;
  made->purpose = block_purpose::planned;
  made->requested_bytes = bytes;
  made->region = shared_from_this();
  made->self = made;
  return made.get();
}

std::vector<command_id> fast_region::last_uses() const {
  vector_clock latest;
  for (const auto& [begin, each] : stretches_)
    if (each.owner->dropped.is_set())
      for (const command_id use : detail::last_uses(*each.owner))
        if (!has_finished(use))
          latest.raise(use);
  std::vector<command_id> uses;
  latest.for_each([&](command_id use) { uses.push_back(use); });
  return uses;
}

void fast_region::hand_over(extent range, std::shared_ptr<planned_block> owner) {
  const auto cut_at = [this](std::byte* address) {
    const auto next = stretches_.lower_bound(address);
    if (next == stretches_.begin() || std::prev(next)->second.end <= address)
      return next;
    stretch& across = std::prev(next)->second;
    const auto upper_part = stretches_.emplace_hint(next, address, across);
    across.end = address;
    return upper_part;
  };
  const auto last = cut_at(range.end);
  cut_at(range.begin);
  const auto first = stretches_.try_emplace(range.begin).first;
  first->second = {range.end, std::move(owner)};
  stretches_.erase(std::next(first), last);
}

} // namespace troupe::detail
