#include "runtime/fast_memory/layout.hpp"

#include "actors/heap/block.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// The share of a run's worth that may be both changed and unserved before it is planned anew.
constexpr double tolerated_drift = 0.02;

/// A block that shrinks by less than this would hardly pack better.
constexpr double tolerated_shrinking = 0.1;

double worth_of(const packing_item& item) noexcept {
  return static_cast<double>(item.bytes) * item.accesses;
}

bool resembles(const packing_item& now, const packing_item& then) noexcept {
  const auto size = static_cast<double>(block_size_for(now.bytes));
  const auto room = static_cast<double>(block_size_for(then.bytes));
  return size <= room && size >= (1 - tolerated_shrinking) * room && now.upper == then.upper &&
         now.accesses == then.accesses;
}

} // namespace

layout::layout(run_record recorded, std::size_t capacity, packing_options search)
    : blocks(std::move(recorded)), capacity(capacity), offsets(blocks.size()) {
  std::vector<std::size_t> indices;
  std::vector<packing_item> items;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (worth_of(blocks[index]) == 0)
      continue;
    indices.push_back(index);
    items.emplace_back(blocks[index]).bytes = block_size_for(blocks[index].bytes);
  }
  search.alignment = granule;
  const auto packed = pack(items, capacity, search);
  for (std::size_t item = 0; item < items.size(); ++item)
    offsets[indices[item]] = packed[item];
}

bool layout::is_outdated_by(const run_record& run, const std::vector<bool>& served) const {
  double whole = 0;
  double missed = 0;
  double changed = 0;
  for (std::size_t index = 0; index < std::max(run.size(), blocks.size()); ++index) {
    const packing_item now = index < run.size() ? run[index] : packing_item{};
    const packing_item then = index < blocks.size() ? blocks[index] : packing_item{};
    const bool unserved = index < run.size() && !served[index];
    const bool had_slot = index < blocks.size() && offsets[index];
    whole += worth_of(now);
    missed += unserved && now.bytes <= capacity ? worth_of(now) : 0;
    if (!resembles(now, then) || (unserved && had_slot))
      changed += std::max(worth_of(now), worth_of(then));
  }
  return std::min(missed, changed) > tolerated_drift * whole;
}

bool layout::has_sizes_of(const run_record& run) const noexcept {
  return std::ranges::equal(blocks, run, {}, &packing_item::bytes, &packing_item::bytes);
}

void layout_cache::begin_run(std::size_t capacity) {
  std::erase_if(candidates_,
                [&](const candidate& each) { return each.plan->capacity != capacity; });
  for (candidate& each : candidates_)
    each.outgrown_bytes = each.spare_bytes = 0;
  chosen_ = 0;
}

const layout* layout_cache::choose(std::size_t index, std::size_t bytes) noexcept {
  if (candidates_.empty())
    return nullptr;
  for (candidate& each : candidates_) {
    const run_record& blocks = each.plan->blocks;
    const std::size_t expected = index < blocks.size() ? blocks[index].bytes : 0;
    if (bytes > block_size_for(expected))
      each.outgrown_bytes += static_cast<double>(bytes);
    else
      each.spare_bytes +=
          static_cast<double>(std::max(bytes, expected) - std::min(bytes, expected));
  }
  const auto closest = std::ranges::min_element(candidates_, {}, [](const candidate& each) {
    return std::pair{each.outgrown_bytes, each.spare_bytes};
  });
  chosen_ = static_cast<std::size_t>(closest - candidates_.begin());
  return closest->plan.get();
}

const layout* layout_cache::end_run() noexcept {
  if (candidates_.empty())
    return nullptr;
  const auto used = candidates_.begin() + static_cast<std::ptrdiff_t>(chosen_);
  std::rotate(candidates_.begin(), used, used + 1);
  return candidates_.front().plan.get();
}

void layout_cache::add(std::unique_ptr<const layout> made) {
  std::erase_if(candidates_,
                [&](const candidate& each) { return each.plan->has_sizes_of(made->blocks); });
  if (candidates_.size() == max_layouts)
    candidates_.pop_back();
  candidates_.insert(candidates_.begin(), {std::move(made)});
}

} // namespace troupe::detail
