#include "runtime/fast_memory/plan_state.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/fast_memory/fast_region.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/clearing.hpp"

namespace troupe::detail {
namespace {

/// A workload that never settles would keep the planner busy for good. So after enough searches to
/// fill the cache, a plan gets one for every so many runs.
constexpr std::uint64_t runs_per_search = 16;
constexpr std::uint64_t runs_in_advance = runs_per_search * layout_cache::max_layouts;

} // namespace

void plan_state::search_for(run_record run, std::size_t capacity) {
  if (rationed_until >= runs.get() + runs_in_advance || search->searching.is_set() ||
      !search->result.is_empty())
    return;
  search->searching.set();
  rationed_until = std::max(rationed_until, runs.get()) + runs_per_search;

  runtime_state& runtime = handle_access::state_of(owner).runtime;
  runtime.planner.send([&runtime, search = search, limit = options.time_limit, capacity,
                        run = std::move(run)]() mutable {
    const std::stop_callback at_shutdown{runtime.planning_ends.get_token(),
                                         [&] { search->abandoned.request_stop(); }};
    const std::stop_token stop = search->abandoned.get_token();
    runtime.log.guard("the planner", [&] {
      search->result.exchange(std::make_unique<const layout>(
          layout{std::move(run), capacity, {.time_limit = limit, .stop = &stop}}));
      search->layouts_made.add(1);
    });
    search->searching.clear();
  });
}

void plan_state::collect() {
  if (std::unique_ptr<const layout> made{search->result.exchange(nullptr)})
    layouts.add(std::move(made));
}

run_state::run_state(std::shared_ptr<plan_state> plan, stream on)
    : plan_(std::move(plan)), open_(std::move(on)), stream_(handle_access::state_of(open_)) {
  // Asked twice, since a new region is in the slot a moment before its change is complete.
  fast_slot& slot = stream_.fast;
  if (slot.about_to_change() || !region_.emplace(slot) || slot.about_to_change() ||
      !plan_->in_run.set()) {
    region_.reset();
    return;
  }
  plan_->collect();
  plan_->layouts.begin_run((*region_)->plannable_bytes());
  for (const auto& last : plan_->last_usages)
    held_over_.push_back(last->dropped_at.get() == block_usage::still_live);
}

run_state::~run_state() {
  if (stream_.device.runtime.is_inherited())
    return;
  if (region_) {
    stream_.device.runtime.log.guard("a memory plan", [this] { learn(); });
    plan_->in_run.clear();
  } else {
    plan_->unplanned_runs.add(1);
  }
  plan_->requested_bytes.add(figures_.requested_bytes);
  plan_->fast_bytes.add(figures_.fast_bytes);
  plan_->outgrown_bytes.add(figures_.outgrown_bytes);
  plan_->blocked_bytes.add(figures_.blocked_bytes);
  plan_->runs.add(1);
}

buffer run_state::allocate(std::size_t bytes) {
  device_state& device = stream_.device;
  device.runtime.check_process();

  // A graph's blocks belong in its pool, and it is the heap that reports the device's end.
  const bool usual = (running_task == nullptr || running_task->capture == nullptr) &&
                     device.lost.get() == nullptr && !device.memory_closed.is_set();
  if (!region_ || !usual || record_.size() == max_blocks) {
    buffer made = allocate_buffer(stream_, bytes);
    figures_.requested_bytes += bytes;
    return made;
  }

  refuse_allocation_outside_pool(stream_);
  const task_state* task = device.driver->traits().asynchronous ? task_on(stream_) : nullptr;
  shared_heap& heap = task != nullptr ? *stream_.scratch : stream_.heap_for_buffers();
  const auto usage = std::make_shared<block_usage>(
      clock_, heap, task != nullptr ? task->work.result->command : command_id{});
  std::uint64_t* missed = nullptr;
  block* slot = try_slot(bytes, heap, missed);
  if (slot != nullptr)
    slot->usage = usage; // Before anything can throw, and drop it.
  buffer made = slot != nullptr ? buffer_on(stream_, *slot) : allocate_buffer(stream_, bytes);
  if (slot == nullptr)
    handle_access::block_of(made)->usage = usage;
  else if (task != nullptr)
    note_written_by(*task, *slot);
  if (const budget_state* budget = slot != nullptr ? tasks_budget(device) : nullptr) {
    slot->foreign = (*region_)->tenants().foreign_to(budget->tenant, slot->memory);
    clear_for(*budget, *slot, heap);
  }

  figures_.requested_bytes += bytes;
  if (std::uint64_t* total = slot != nullptr ? &figures_.fast_bytes : missed)
    *total += bytes;
  record_.push_back({.lower = clock_->add(1) - 1, .bytes = bytes});
  nofail([&] { usages_.push_back(usage); }); // The three stay in step.
  nofail([&] { served_.push_back(slot != nullptr); });
  return made;
}

block* run_state::try_slot(std::size_t bytes, shared_heap& heap, std::uint64_t*& missed) {
  const std::size_t index = record_.size();
  const layout* plan = plan_->layouts.choose(index, bytes);
  if (plan == nullptr || index >= plan->offsets.size() || !plan->offsets[index] || bytes == 0)
    return nullptr;
  const bool fits = bytes <= block_size_for(plan->blocks[index].bytes);
  missed = fits ? &figures_.blocked_bytes : &figures_.outgrown_bytes;
  return fits ? (*region_)->claim(*plan->offsets[index], bytes, heap) : nullptr;
}

void run_state::learn() {
  const auto end = static_cast<std::uint32_t>(record_.size());
  for (std::size_t index = 0; index < record_.size(); ++index) {
    const std::uint32_t dropped_at = usages_[index]->dropped_at.get();
    const bool lives_on =
        dropped_at == block_usage::still_live && index < held_over_.size() && held_over_[index];
    record_[index].upper = std::min(dropped_at, end);
    record_[index].accesses = lives_on ? 0 : std::max(usages_[index]->accesses.get(), 1U);
  }
  plan_->last_usages = std::move(usages_);

  const std::size_t capacity = (*region_)->plannable_bytes();
  const layout* followed = plan_->layouts.end_run();
  if (record_.empty() || capacity == 0 ||
      (followed != nullptr && !followed->is_outdated_by(record_, served_)))
    return;

  // Lifetimes that hang on timing differ from run to run, and only the longest are safe to plan on.
  if (figures_.blocked_bytes != 0 && followed->has_sizes_of(record_))
    for (std::size_t index = 0; index < record_.size(); ++index)
      record_[index].upper = std::max(record_[index].upper, followed->blocks[index].upper);
  plan_->search_for(std::move(record_), capacity);
}

} // namespace troupe::detail
