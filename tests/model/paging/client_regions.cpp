// The steps that act on a region as a whole, and are no commands.

#include "tests/model/paging/client.hpp"

#include <algorithm>

namespace troupe::model::paging {

std::shared_ptr<client::open_region> client::open(std::size_t index) const {
  const region_plan& wanted = plan_.regions[index];
  const region_options options{.priority = wanted.priority,
                               .budget = stage_.budget_of(wanted.owner),
                               .on_eviction = wanted.discards ? eviction::discard : eviction::save};
  const std::string name = std::to_string(number_) + ".r" + std::to_string(index);
  // One page is for the tiny buffers.
  const allowance pages{wanted.most_pages != 0 ? wanted.most_pages - 1 : SIZE_MAX};
  return std::make_shared<open_region>(
      open_region{&wanted, stage_.dev.make_region(name, options), pages});
}

std::vector<client::item*> client::members_of(const open_region& all) {
  std::vector<item*> found;
  for (std::optional<item>& each : slots_)
    if (each && each->home.get() == &all)
      found.push_back(&*each);
  return found;
}

client::open_region* client::held_region(const step& next) {
  for (std::size_t turn = 0; turn < regions_.size(); ++turn)
    if (open_region& each = *regions_[(next.shape + turn) % regions_.size()]; each.hold)
      return &each;
  return nullptr;
}

void client::evict(const step& next) {
  const open_region& all = *regions_[next.operands[0].index];
  const auto answer = std::make_shared<future<std::size_t>>(all.handle.evict());
  if (next.variant) {
    requests_.emplace_back([answer] { answer->get(); });
    return;
  }

  const std::size_t evicted = answer->get();
  const region_stats now = all.handle.stats();
  if (all.hold && evicted != 0)
    throw std::logic_error{"a region was evicted while it was held"};
  if (!all.hold && !all.restoring && now.resident_bytes != 0)
    throw std::logic_error{"an evicted region keeps " + std::to_string(now.resident_bytes) +
                           " bytes"};
  if (now.saved_bytes != 0 && (all.plan->discards || !all.changed))
    throw std::logic_error{"a region was saved that had nothing to save"};
}

void client::restore(const step& next) {
  open_region& all = *regions_[next.operands[0].index];
  const auto answer = std::make_shared<future<void>>(all.handle.restore(options_of(next)));
  all.restoring = true;
  requests_.emplace_back([this, &next, answer] { granted(next, *answer); });
  if (!next.variant)
    granted(next, *answer);
}

void client::hold(const step& next) {
  open_region& all = *regions_[next.operands[0].index];
  const access_mode mode = next.operands[0].mode;
  if (all.hold)
    return;
  // What it does not bring in, queued commands must not need.
  if (mode == access_mode::overwrite)
    settle();
  const ticket spare =
      stage_.take_spare(all.plan->owner, all.plan->most_pages, all.plan->most_pages);
  if (!spare)
    return;

  future<residency> answer = all.handle.hold(mode, options_of(next));
  all.changed = all.changed || mode != access_mode::read;
  for (const item* each : members_of(all)) {
    history_.add([model = each->model, mode] {
      model->changed = model->changed || mode != access_mode::read;
      if (mode == access_mode::overwrite)
        std::ranges::fill(model->cells, std::nullopt);
    });
  }
  if (next.shape % 8 == 0)
    answer.cancel();
  answer.wait();
  const error* why = answer.error();
  const bool may_be_lost = all.plan->discards && all.changed && mode != access_mode::overwrite;
  if (why != nullptr &&
      (why->code() == errc::contents_lost ? may_be_lost : why->code() == errc::cancelled))
    return;
  if (!granted(next, answer))
    return;
  all.hold = answer.get();
  all.held_for = mode;
  all.held_pages = {spare};
  if (mode == access_mode::overwrite)
    for (const item* each : members_of(all))
      history_.add([model = each->model] { model->failed = false; });
}

void client::let_go(open_region& held) {
  std::size_t live_bytes = 0;
  for (const item* each : members_of(held))
    live_bytes += each->size;
  if (held.handle.stats().resident_bytes < live_bytes)
    throw std::logic_error{"a held region is not all resident"};
  held.hold = {};
  retire(held.held_pages);
}

// Its pointers are not freed, and go with it.
void client::reopen(const step& next) {
  const std::size_t index = next.operands[0].index;
  const std::shared_ptr<open_region> old = std::exchange(regions_[index], open(index));
  if (old->hold)
    let_go(*old);
  for (captured_graph& each : graphs_)
    for (const operand& declared : std::vector{each.operands})
      if (declared.whole && declared.index == index)
        drop_graph(each);
  old->handle = {};
  for (item* each : members_of(*old))
    if (!each->real())
      drop(each->model->slot);
}

} // namespace troupe::model::paging
