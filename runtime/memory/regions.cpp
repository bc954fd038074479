#include "runtime/memory/regions.hpp"

#include "actors/shared/pinning.hpp"
#include "actors/shared/sparse_block.hpp"
#include "base/text.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/async_allocation.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

struct region_owner final : region_state {
  using region_state::region_state;

  void release(block& dropped) noexcept override {
    region_block& record = region_block::of(dropped);
    record.writer.reset();
    record.dropped_in.set(generation.add(1));
    std::vector<command_id> uses = last_uses(record);
    note_early_return(uses);
    when_finishing(std::move(uses), [&record, self = std::move(record.kept)] {
      self->device.tell_pager(drop_from_region{self, &record});
    });
  }
};

class open_hold {
public:
  open_hold(std::shared_ptr<page_demand> demand, std::shared_ptr<const void> owner) noexcept
      : demand_(std::move(demand)), owner_(std::move(owner)) {}
  open_hold(const open_hold&) = delete;
  open_hold& operator=(const open_hold&) = delete;

  ~open_hold() {
    if (!demand_->is_pinned || demand_->device.runtime.is_inherited())
      return;
    region_block& held = *demand_->uses().front().block;
    if (held.is_whole())
      held.region().holds.subtract(1);
    if (held.is_whole() && demand_->uses().front().mode != access_mode::read)
      held.region().changed_in.raise_to(held.region().generation.get());

    // The pin stays for the host's launches, as a command's does for its work.
    std::vector<command_id> launches =
        owner_ ? last_host_launches(held) : std::vector<command_id>{};
    note_early_return(launches);
    demand_->device.paging.ending_holds.add(1);
    when_finishing(std::move(launches), [demand = demand_, owner = owner_] {
      demand->device.paging.ending_holds.subtract(1);
      unpin_pages(*demand);
    });
    demand_->device.tell_pager(end_hold{demand_});
  }

private:
  std::shared_ptr<page_demand> demand_;
  std::shared_ptr<const void> owner_;
};

/// Blocks until it is held, or throws. It does not wait for the program to make room.
std::shared_ptr<const void> hold_now(page_use held, std::string asker,
                                     std::shared_ptr<const void> owner) {
  auto request = std::make_unique<page_request>();
  std::shared_ptr<const void> hold = prepare_hold(*request, held, std::move(owner));
  request->asker = std::move(asker);
  pin_now(std::move(request));
  return hold;
}

/// The running task's use of all of the region, or null.
const page_use* tasks_use_of(const region_state& region) noexcept {
  if (const page_demand* own = pins_of_running_task(region.device))
    for (const page_use& each : own->uses())
      if (each.block == region.whole)
        return &each;
  return nullptr;
}

bool is_declared_by_running_task(const region_block& touched) noexcept {
  const page_demand* own = pins_of_running_task(touched.owner->device);
  return own != nullptr &&
         std::ranges::find(own->uses(), &touched, &page_use::block) != own->uses().end();
}

bool is_pinned_whole(const region_state& region) noexcept {
  return region.holds.get() != 0 || tasks_use_of(region) != nullptr;
}

region_block& add_to(region_state& region, std::size_t bytes, file_part contents, bool by_pointer) {
  // What a task with all of it allocates is there for the commands that are queued behind it.
  const page_use* own = tasks_use_of(region);
  const std::uint64_t added_in = own != nullptr ? own->generation : region.generation.add(1);
  const command_id task = own != nullptr ? running_task->work.result->command : command_id{};
  return *ask<region_block*>([&](promise<region_block*> answer) {
            region.device.tell_pager(add_to_region{&region, bytes, std::move(contents), by_pointer,
                                                   added_in, task, std::move(answer)});
          }).get();
}

/// Once it is in, the pin on the whole region keeps it there.
void bring_in_if_pinned(region_block& added, access_mode mode) {
  if (is_pinned_whole(added.region()))
    (void)hold_now({&added, mode}, "an allocation of " + format_bytes(added.requested_bytes), {});
}

} // namespace

void require_paging(const device_state& device, const char* what) {
  if (!device.virtual_memory)
    throw error{errc::not_supported,
                fmt::format("cannot make {} on {}: that needs virtual memory, which {}", what,
                            to_string(device.where),
                            device.driver->virtual_memory() == nullptr
                                ? "its driver does not offer"
                                : "is off, by a setting or because the limit is under one page")};
}

std::shared_ptr<region_handle> make_region(device_state& device, std::string_view name,
                                           const region_options& options) {
  check_name("a region", name);
  require_paging(device, "a region");
  auto made = std::make_shared<region_handle>();
  made->state = std::make_shared<region_owner>(device, std::string{name}, options);
  made->state->runtime = device.runtime.shared_from_this();
  if (budget_on(device, options.budget) != nullptr)
    made->state->budget = handle_access::share_of(*options.budget);
  region_block& whole = *ask<region_block*>([&](promise<region_block*> answer) {
                           device.tell_pager(open_region{made->state, std::move(answer)});
                         }).get();
  whole.kept = made->state;
  made->whole = handle_access::make_buffer(whole);
  return made;
}

buffer allocate_in(const region_handle& region, std::size_t bytes, file_part contents) {
  const access_mode mode = contents.file ? access_mode::read : access_mode::write;
  region_block& added = add_to(*region.state, bytes, std::move(contents), /*by_pointer=*/false);
  added.kept = region.state;
  buffer made = handle_access::make_buffer(added);
  bring_in_if_pinned(added, mode);
  return made;
}

void* allocate_pointer_in(const region_handle& region, std::size_t bytes) {
  region_block& added = add_to(*region.state, bytes, {}, /*by_pointer=*/true);
  void* pointer = added.memory.begin;
  try {
    bring_in_if_pinned(added, access_mode::overwrite);
  } catch (...) {
    deallocate_in(region, pointer);
    throw;
  }
  return pointer;
}

void deallocate_in(const region_handle& region, void* pointer) noexcept {
  const page_use* own = tasks_use_of(*region.state);
  pointer_freed news{region.state, pointer,
                     own != nullptr ? own->generation : region.state->generation.add(1),
                     own != nullptr ? running_task->work.result->command : command_id{},
                     last_uses(*region.state->whole)};
  std::erase_if(news.after, [&](command_id each) { return each.timeline == news.task.timeline; });
  note_early_return(news.after);
  if (own != nullptr)
    running_task->stream.last_early_return.raise_to(news.task.number);
  region.state->device.tell_pager(std::move(news));
}

std::shared_ptr<const void> prepare_hold(page_request& request, page_use held,
                                         std::shared_ptr<const void> owner) {
  request.demand = std::make_shared<page_demand>(held.block->owner->device, page_demand::hold);
  request.demand->add(held);
  request.kept = owner;
  return std::make_shared<open_hold>(request.demand, std::move(owner));
}

std::shared_ptr<const void> extend_hold(const access& declared, std::shared_ptr<const void> owner) {
  region_block& touched = region_block::of(handle_access::block_of(declared));
  if (!is_declared_by_running_task(touched))
    require_hold(touched, "export");
  return hold_now({&touched, declared.mode()}, "an export", std::move(owner));
}

bool is_committed(const access& declared, std::size_t bytes) {
  block& touched = handle_access::block_of(declared);
  if (touched.purpose != block_purpose::sparse || bytes == 0)
    return true;
  const auto offset =
      static_cast<std::size_t>(static_cast<std::byte*>(declared.data()) - touched.memory.begin);
  const auto send = [&](promise<bool> answer) {
    touched.owner->device.tell_pager(
        check_committed{&sparse_block::of(touched), {offset, offset + bytes}, std::move(answer)});
  };
  return ask<bool>(send).get();
}

void require_hold(const region_block& touched, const char* operation) {
  if (const region_state& region = touched.region(); region.holds.get() == 0)
    throw error{errc::invalid_argument,
                fmt::format("cannot {} memory of the region \"{}\", which may be evicted at any "
                            "time; hold the region first",
                            operation, region.name)};
}

} // namespace troupe::detail
