// Regions and their buffers, from their addresses to their removal.

#include "actors/device/paging/region_table.hpp"

#include "actors/device/admission.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

std::pair<int, std::uint64_t> order_of(const paged_region& region) noexcept {
  return {region.state->priority, region.last_used};
}

std::tuple<const timeline*, std::size_t, std::uint64_t>
reuse_key(const paged_buffer& freed) noexcept {
  return {freed.allocated_by.timeline, freed.bytes(), freed.free_number};
}

} // namespace

region_block& region_table::open(std::shared_ptr<region_state> region) {
  region_block& whole = new_record(*region);
  whole.pins = &region->pins;
  whole.is_ready.set();
  whole.tenants.set(region->budget ? region->budget->tenant : no_tenant);
  region->whole = &whole;
  region->paged = &regions_.try_emplace(region.get(), region).first->second;
  region->paged->last_used = ++region_uses_;
  return whole;
}

region_block& region_table::add(add_to_region& wanted) {
  paged_region& region = *wanted.region->paged;
  const timeline* stream = wanted.by_pointer ? wanted.task.timeline : nullptr;
  const auto fitting = region.reusable.lower_bound({stream, wanted.bytes, 0});
  const bool reuses = fitting != region.reusable.end() && std::get<0>(fitting->first) == stream &&
                      std::get<1>(fitting->first) / 2 <= wanted.bytes;
  region_block& record =
      reuses ? *region.reusable.extract(fitting).mapped()
             : make_buffer(region, wanted.bytes, std::move(wanted.contents), wanted.by_pointer);
  record.added_in = wanted.added_in;
  record.dropped_in.set(UINT64_MAX);
  record.paged->allocated_by = wanted.task;
  record.paged->free_number = 0;
  if (wanted.by_pointer)
    region.pointers.emplace(record.memory.begin, &record);
  return record;
}

void region_table::free(pointer_freed news) {
  paged_region& region = *news.region->paged;
  const auto found = region.pointers.extract(news.pointer);
  if (!found)
    return device_.runtime.log.write(
        log_level::error,
        fmt::format("deallocate: {} is not a live allocation of {}", news.pointer, region.title()));
  paged_buffer& freed = *found.mapped()->paged;
  freed.block->dropped_in.set(news.generation);
  freed.free_number = device_.next_request_number();

  const command_id task = news.task;
  const bool is_scratch = task.timeline != nullptr &&
                          task.timeline == freed.allocated_by.timeline &&
                          task.number == freed.allocated_by.number;
  if (is_scratch)
    news.after.clear();
  if (task.timeline != nullptr && task.timeline->stream->device.driver->traits().asynchronous) {
    news.after.push_back(task);
    if (is_scratch)
      region.reusable.emplace(reuse_key(freed), freed.block);
  }
  const drop_from_region dropped{news.region, freed.block, freed.free_number};
  if (are_finishing(news.after))
    return drop(dropped);
  when_finishing(std::move(news.after), [dropped] { dropped.region->device.tell_pager(dropped); });
}

region_block& region_table::make_buffer(paged_region& to, std::size_t bytes, file_part contents,
                                        bool by_pointer) {
  page_group& group = group_for(to, bytes);
  interval slot{0, group.memory.size()};
  if (is_small(bytes)) {
    slot.begin = group.holes.longest().begin;
    slot.end = slot.begin + block_size_for(bytes);
    change_holes(group, slot, /*is_free=*/false);
  }

  region_block& record = new_record(*to.state);
  record.base = group.memory.begin;
  record.memory = {record.base + slot.begin, record.base + slot.begin + bytes};
  record.requested_bytes = bytes;
  record.pins = &group.pins;
  contents.file = share_file(std::move(contents.file));
  record.paged = &group.buffers.emplace_back(paged_buffer{.block = &record,
                                                          .group = &group,
                                                          .slot = slot,
                                                          .is_pointer = by_pointer,
                                                          .source = std::move(contents)});
  record.paged->in_group = std::prev(group.buffers.end());

  ++to.unready;
  to.state->whole->is_ready.clear();
  count(to, &region_figures::bytes, bytes);
  if (bytes == 0)
    set_state(*record.paged, paged_buffer::resident);
  return record;
}

void region_table::drop(const drop_from_region& dropped) {
  paged_region* region = dropped.region->paged;
  if (dropped.free_number != 0) {
    paged_buffer* freed = dropped.block->paged;
    if (freed == nullptr || freed->free_number != dropped.free_number)
      return;
    region->reusable.erase(reuse_key(*freed));
  }
  if (!dropped.block->is_whole())
    return dropped_.push_back(dropped.block->paged);
  for (const auto& [pointer, record] : std::exchange(region->pointers, {}))
    dropped_.push_back(record->paged);
  region->is_closed = true;
  remove_if_done(*region);
}

bool region_table::remove_dropped() {
  return std::erase_if(dropped_, [this](paged_buffer* each) {
           const bool is_idle = !each->is_arriving() && !each->is_saving && each->group->holds == 0;
           if (is_idle)
             remove(*each);
           return is_idle;
         }) != 0;
}

void region_table::note_use(const page_demand& demand) noexcept {
  for (const page_use& each : demand.uses()) {
    paged_region& region = *each.block->region().paged;
    note_use(region);
    paged_buffer* buffer = each.block->paged;
    if (each.mode == access_mode::overwrite && demand.kind == page_demand::work)
      (buffer != nullptr ? buffer->overwritten_by : region.overwritten_by) = demand.command;
    if (buffer == nullptr)
      continue;
    page_group& group = *buffer->group;
    if (group.last_used == group_uses_ && group.last_used != 0)
      continue;
    auto listed = region.mapped.extract(group.last_used);
    group.used_before = std::exchange(group.last_used, ++group_uses_);
    if (listed) {
      listed.key() = group.last_used;
      region.mapped.insert(region.mapped.end(), std::move(listed));
    }
  }
}

std::size_t region_table::evictable_bytes(const budget_state* scope) const noexcept {
  const auto found = evictable_.find(scope);
  return found != evictable_.end() ? found->second : 0;
}

footprint region_table::footprint_of(const page_demand& demand) noexcept {
  footprint found;
  const std::uint64_t listing = ++listings_;
  const auto add = [&](paged_region& region, pinnable& part, std::size_t bytes) {
    if (region.holds != 0 || region.listed_in == listing ||
        std::exchange(part.listed_in, listing) == listing)
      return;
    found.bytes += bytes;
    found.budget = found.budget != nullptr ? found.budget : region.budget();
    found.budget_bytes += found.budget != nullptr && found.budget == region.budget() ? bytes : 0;
  };
  for (const page_use& each : demand.uses())
    if (paged_region& region = *each.block->region().paged; each.block->is_whole())
      add(region, region, region.group_bytes);
  for (const page_use& each : demand.uses())
    if (const paged_buffer* buffer = each.block->paged)
      add(buffer->group->region, *buffer->group, buffer->group->memory.size());
  return found;
}

void region_table::count_holds(const page_demand& held, bool has_begun) noexcept {
  for (const page_use& each : held.uses()) {
    paged_region& region = *each.block->region().paged;
    std::size_t& holds = each.block->is_whole() ? region.holds : each.block->paged->group->holds;
    holds = has_begun ? holds + 1 : holds - 1;
    if (each.block->is_whole() && holds == (has_begun ? 1 : 0))
      count_evictable(region, has_begun ? 0 - region.mapped_bytes : region.mapped_bytes);
  }
}

void region_table::note_mapped(page_group& group) noexcept {
  assert(!group.is_mapped);
  paged_region& region = group.region;
  note_use(region);
  nofail([&] { mapped_regions_.emplace(order_of(region), &region); });
  if (group.last_used == 0) // It comes with the whole region.
    group.last_used = ++group_uses_;
  nofail([&] { region.mapped.emplace(group.last_used, &group); });
  group.is_mapped = true;
  count_mapped(region, group.memory.size());
  accounts_.pages_charged(region.budget(), group.memory.size());
}

void region_table::describe(std::vector<snapshot::segment>& segments) const {
  for (const auto& [order, region] : mapped_regions_)
    for (const auto& [last_used, group] : region->mapped)
      segments.push_back(snapshot::segment::of_pages(group->memory, region->title()));
}

void region_table::find_loans() {
  for (const auto& [order, region] : mapped_regions_)
    for (const auto& [last_used, group] : region->mapped)
      device_.loans.find_loan(group->memory);
}

region_block& region_table::new_record(region_state& of) {
  if (free_records_.empty())
    free_records_.push_back(&device_.paging.records.emplace());
  region_block& record = *free_records_.back();
  free_records_.pop_back();
  record.owner = record.of_region = &of;
  record.purpose = block_purpose::paged;
  return record;
}

void region_table::recycle(region_block& record) noexcept {
  assert(record.kept == nullptr && record.writer == nullptr);
  record.forget_users();
  record.host_uses.clear();
  record.is_ready.clear();
  record.has_changed.clear();
  record.memory = {};
  record.base = nullptr;
  record.requested_bytes = 0;
  record.pins = nullptr;
  record.paged = nullptr;
  nofail([&] { free_records_.push_back(&record); });
}

// So a model of a thousand tensors keeps one descriptor.
std::shared_ptr<const source_file>
region_table::share_file(std::shared_ptr<const source_file> opened) {
  if (opened == nullptr)
    return nullptr;
  if (files_.size() >= weed_files_at_) {
    std::erase_if(files_, [](const auto& each) { return each.second.expired(); });
    weed_files_at_ = 2 * files_.size() + 1;
  }
  std::weak_ptr<const source_file>& known = files_[opened->opened_as()];
  if (auto shared = known.lock())
    return shared;
  known = opened;
  return opened;
}

page_group& region_table::group_for(paged_region& in, std::size_t bytes) {
  const auto fitting = in.with_holes.lower_bound({block_size_for(bytes), 0});
  if (is_small(bytes) && fitting != in.with_holes.end())
    return in.groups.at(fitting->second);
  if (free_pins_.empty())
    free_pins_.push_back(&device_.paging.group_pins.emplace());
  const extent memory = bytes != 0 ? mapper_.reserve(bytes, /*is_sparse=*/false) : extent{};
  const std::uint64_t number = ++groups_made_;
  in.group_bytes += memory.size();
  page_group& made =
      in.groups.try_emplace(number, in, number, memory, *free_pins_.back()).first->second;
  free_pins_.pop_back();
  made.is_mapped = memory.empty(); // For good, and in no list.
  if (is_small(bytes))
    change_holes(made, {0, memory.size()}, /*is_free=*/true);
  return made;
}

void region_table::change_holes(page_group& shared, interval slot, bool is_free) noexcept {
  auto& with_holes = shared.region.with_holes;
  with_holes.erase({shared.holes.longest().size(), shared.number});
  nofail([&] { is_free ? shared.holes.add(slot) : shared.holes.remove(slot); });
  nofail([&] { with_holes.emplace(shared.holes.longest().size(), shared.number); });
}

void region_table::remove(paged_buffer& buffer) {
  page_group& group = *buffer.group;
  paged_region& region = group.region;
  set_state(buffer, paged_buffer::absent);
  forget_contents(buffer);
  count(region, &region_figures::bytes, 0, buffer.bytes());
  if (--region.unready == 0)
    region.state->whole->is_ready.set();
  if (is_small(buffer.bytes()))
    change_holes(group, buffer.slot, /*is_free=*/true);
  recycle(*buffer.block);
  group.buffers.erase(buffer.in_group);
  if (!group.buffers.empty())
    return;

  assert(!group.pins.is_pinned() && group.holds == 0 && group.saves == 0);
  if (!group.memory.empty()) {
    if (group.is_mapped)
      unmap(group, /*keeps_frames=*/false);
    mapper_.unreserve(group.memory);
  }
  region.group_bytes -= group.memory.size();
  claimed_groups.erase(&group);
  group.pins.end_ration();
  nofail([&] { free_pins_.push_back(&group.pins); });
  region.with_holes.erase({group.memory.size(), group.number});
  region.groups.erase(std::uint64_t{group.number});
  remove_if_done(region);
}

void region_table::remove_if_done(paged_region& region) noexcept {
  if (!region.is_closed || !region.groups.empty())
    return;
  const std::shared_ptr<region_state> state = region.state;
  recycle(*state->whole);
  claimed_regions.erase(&region);
  state->paged = nullptr;
  regions_.erase(state.get());
}

void region_table::note_use(paged_region& region) noexcept {
  if (region.last_used == region_uses_)
    return;
  auto listed = mapped_regions_.extract(order_of(region));
  region.last_used = ++region_uses_;
  if (listed) {
    listed.key() = order_of(region);
    mapped_regions_.insert(std::move(listed));
  }
}

// Here and below, a change wraps around if it is a loss.
void region_table::count_mapped(paged_region& region, std::size_t change) noexcept {
  region.mapped_bytes += change;
  if (region.holds == 0)
    count_evictable(region, change);
}

void region_table::count_evictable(const paged_region& region, std::size_t change) noexcept {
  const auto add_to = [&](const budget_state* scope) {
    if (nofail([&] { return evictable_[scope] += change; }) == 0)
      evictable_.erase(scope);
  };
  add_to(nullptr);
  if (region.budget() != nullptr)
    add_to(region.budget());
}

void region_table::unmap(page_group& group, bool keeps_frames) {
  paged_region& region = group.region;
  mapper_.unmap(group.memory, keeps_frames);
  group.is_mapped = false;
  region.mapped.erase(group.last_used);
  if (region.mapped.empty())
    mapped_regions_.erase(order_of(region));
  count_mapped(region, 0 - group.memory.size());
  accounts_.pages_refunded(region.budget(), group.memory.size());
}

void region_table::count(const paged_region& region, counter which, std::size_t more,
                         std::size_t less) noexcept {
  (region.state->figures.*which).add(more - less);
  (device_.paging.totals.*which).add(more - less);
}

} // namespace troupe::detail
