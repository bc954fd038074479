// The steps that take memory and give it back.

#include "tests/model/paging/client.hpp"

#include <algorithm>

namespace troupe::model::paging {
namespace {

/// Some of the cells of a sparse buffer. The bytes from each to the next go with it.
struct selection {
  selection(const step& next, const std::vector<std::size_t>& offsets, std::size_t size) {
    std::minstd_rand random{next.shape};
    for (std::size_t left = 1 + random() % 2; left != 0; --left) {
      const std::size_t first = random() % offsets.size();
      const std::size_t end = std::min(offsets.size(), first + 1 + random() % 3);
      parts.push_back(
          {offsets[first], (end < offsets.size() ? offsets[end] : size) - offsets[first]});
      for (std::size_t at = first; at < end; ++at)
        cells.push_back(at);
    }
  }

  std::vector<range> parts;
  std::vector<std::size_t> cells;
};

} // namespace

void client::renew(const step& next) {
  const std::size_t index = next.operands[0].index;
  const slot_plan& slot = plan_.slots[index];
  drop(index);

  item made{.size = next.bytes,
            .model = std::make_shared<shadow>(shadow{.slot = index, .owner = slot.owner})};
  lay_out(next, made);
  made.present.assign(made.offsets.size(), slot.kind != memory::sparse);
  if (slot.kind == memory::sparse) {
    const stream& on = stage_.streams[next.stream];
    const budget* charged = stage_.budget_of(slot.owner);
    made.sparse = charged != nullptr ? on.allocate_sparse(made.size, *charged)
                                     : on.allocate_sparse(made.size);
    made.pages.resize(plan_.pages_for(made.size));
  } else if (slot.kind == memory::ordinary ? !allocate_ordinary(next, slot, made)
                                           : !allocate_in_region(next, slot, made)) {
    return;
  }
  if (made.real())
    made.data = static_cast<std::byte*>(made.real().data());
  slots_[index] = std::move(made);
}

// Every page begins with a cell, so that what one buffer leaves there lies where the next looks.
void client::lay_out(const step& next, item& made) const {
  const std::size_t last = made.size - sizeof(cell);
  const std::size_t reach = std::min(last, 8 * plan_.page_bytes);
  std::vector<std::size_t>& offsets = made.offsets;
  for (std::size_t offset = 0; offset + sizeof(cell) <= reach; offset += plan_.page_bytes)
    offsets.push_back(offset);
  const std::size_t anywhere =
      std::size_t{next.shape} * 7919 % (last / sizeof(cell)) * sizeof(cell);
  if (anywhere % plan_.page_bytes != 0)
    offsets.push_back(anywhere);
  offsets.push_back(last);
  std::ranges::sort(offsets);
  made.model->cells.resize(offsets.size());
}

bool client::allocate_in_region(const step& next, const slot_plan& slot, item& made) {
  made.home = regions_[slot.region];
  open_region& home = *made.home;
  const std::size_t pages = made.size > tiny_bytes ? plan_.pages_for(made.size) : 0;
  made.pages = {home.pages.take(pages)};
  if (!made.pages[0])
    return false;
  if (home.hold) {
    const ticket spare = stage_.take_spare(slot.owner, pages, pages);
    if (!spare)
      return false;
    home.held_pages.push_back(spare);
  }

  const std::size_t file_offset = next.variant ? 0 : next.shape;
  try {
    if (slot.kind == memory::pointer)
      made.data = static_cast<std::byte*>(home.handle.allocator().allocate(made.size));
    else if (slot.kind == memory::loaded)
      made.plain = home.handle.load(stage_.file.path(), {file_offset, made.size});
    else
      made.plain = home.handle.allocate(made.size);
  } catch (const error& why) {
    if (!home.hold)
      throw;
    expect_refusal(why);
    return false;
  }

  shadow& model = *made.model;
  model.discards = home.plan->discards;
  model.changed = home.hold && (home.held_for != access_mode::read || slot.kind != memory::loaded);
  // A change to the whole region may reach a pointer, however early it was queued.
  model.changed = model.changed || (slot.kind == memory::pointer && home.changed);
  home.changed = home.changed || model.changed;
  model.too_large = made.size > plan_.room_pages * plan_.page_bytes;
  for (std::size_t at = 0; at < model.cells.size() && slot.kind != memory::pointer; ++at) {
    cell& first = model.cells[at].emplace();
    for (std::size_t byte = 0; byte < first.size() && slot.kind == memory::loaded; ++byte)
      first.at(byte) = source_file::byte_at(file_offset + made.offsets[at] + byte);
  }
  return true;
}

bool client::allocate_ordinary(const step& next, const slot_plan& slot, item& made) {
  // A large block may lie across two of its heap's pages.
  const std::size_t heap_pages = made.size > tiny_bytes ? 2 : 1;
  made.pages = {stage_.take_spare(slot.owner, 1, plan_.pages_for(heap_pages * heap_page_bytes))};
  if (!made.pages[0])
    return false;

  const stream& on = stage_.streams[next.stream];
  wait_options options = options_of(next);
  options.budget = stage_.budget_of(slot.owner);
  if (next.variant) {
    made.plain = (options.budget != nullptr ? on.try_allocate(made.size, *options.budget)
                                            : on.try_allocate(made.size))
                     .value_or(buffer{});
  } else if (future<buffer> answer = on.async_allocate(made.size, options); granted(next, answer)) {
    made.plain = answer.get();
  }
  return static_cast<bool>(made.plain);
}

void client::drop(std::size_t index) {
  if (!slots_[index])
    return;
  item& gone = *slots_[index];
  const bool may_be_declared_whole = gone.home && gone.home->plan->most_pages != 0;
  drop_graphs_over(index, may_be_declared_whole);
  if (may_be_declared_whole && gone.was_captured)
    gone.home->has_unknown_members = true;
  if (!gone.real() && gone.home->handle)
    gone.home->handle.allocator().deallocate(gone.data);
  for (captured_graph& each :
       graphs_) // Those that are left keep it, with the pages that it has now.
    if (std::ranges::count(each.touches, gone.model, &touch::target) != 0)
      each.pages.insert(each.pages.end(), gone.pages.begin(), gone.pages.end());
  retire(gone.pages);
  slots_[index].reset();
}

void client::retire(std::vector<ticket>& pages) {
  for (ticket& each : pages)
    retired_.push_back(std::exchange(each, nullptr));
}

void client::commit(const step& next) {
  item& target = *slots_[next.operands[0].index];
  const selection wanted{next, target.offsets, target.size};
  std::vector<ticket> pages = target.pages;
  for (const range part : wanted.parts) {
    for (std::size_t page = part.offset / plan_.page_bytes;
         page < plan_.pages_for(part.offset + part.count); ++page) {
      if (!pages[page])
        pages[page] = stage_.take_spare(target.model->owner, 1, 1);
      if (!pages[page])
        return;
    }
  }
  if (!granted(next, target.sparse.commit(wanted.parts, options_of(next))))
    return;

  target.pages = pages;
  for (const std::size_t at : wanted.cells)
    target.present[at] = true;
  const auto committed =
      pages.size() - static_cast<std::size_t>(std::ranges::count(pages, nullptr));
  if (target.sparse.committed_bytes() < committed * target.sparse.page_bytes())
    throw std::logic_error{"a sparse buffer is charged for fewer pages than it has"};
}

void client::decommit(const step& next) {
  const std::size_t index = next.operands[0].index;
  item& target = *slots_[index];
  const selection unwanted{next, target.offsets, target.size};
  drop_graphs_over(index, true);
  target.sparse.decommit(unwanted.parts);

  for (const std::size_t at : unwanted.cells) {
    target.present[at] = false;
    history_.add([model = target.model, at] { model->cells[at].reset(); });
  }
  std::vector<ticket> kept(target.pages.size());
  for (std::size_t at = 0; at < target.offsets.size(); ++at) {
    const std::size_t end = at + 1 < target.offsets.size() ? target.offsets[at + 1] : target.size;
    for (std::size_t page = target.offsets[at] / plan_.page_bytes;
         target.present[at] && page < plan_.pages_for(end); ++page)
      kept[page] = target.pages[page];
  }
  retire(target.pages);
  target.pages = std::move(kept);
}

// No command touches this memory, and its clearing is queued behind none that waits for room. So
// dropping it always makes room again.
void client::squeeze(const step& next) {
  const stream on = stage_.dev.default_stream();
  const budget* charged = stage_.budget_of(owner_of(next));
  const auto keep = [this](auto kept) {
    stage_.watch.add_hold([kept = std::make_shared<decltype(kept)>(std::move(kept))] {});
  };
  if (next.variant)
    return keep(on.async_allocate(next.bytes, {.budget = charged}));
  sparse_buffer pages = charged != nullptr ? on.allocate_sparse(next.bytes, *charged)
                                           : on.allocate_sparse(next.bytes);
  future<void> asked = pages.commit({range{}});
  keep(std::pair{std::move(pages), std::move(asked)});
}

// This memory comes back only after commands that may need its room.
void client::flood(const step& next) {
  const stream& on = stage_.streams[next.stream];
  wait_options options = options_of(next);
  options.budget = stage_.budget_of(owner_of(next));
  future<buffer> answer = on.async_allocate(plan_.page_bytes, options);
  if (!granted(next, answer))
    return;
  buffer passing = answer.get();
  on.fill(write(passing, {0, sizeof(cell)}), 0);
}

} // namespace troupe::model::paging
