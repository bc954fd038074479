#include "actors/release/pending_blocks.hpp"

#include "actors/shared/charge.hpp"

namespace troupe::detail {

void pending_blocks::add(block& dropped) {
  looked_at_.erase(dropped.owner);
  command_id unfinished;
  dropped.users.for_each(
      [&](command_id user) { unfinished = has_finished(user) ? unfinished : user; });
  if (unfinished.timeline != nullptr)
    return file(unfinished, dropped);
  dropped.forget_users();
  if (const auto budget = std::move(dropped.budget))
    budget->refund_returning(dropped.memory.size());
  nofail([&] { ready_.push_back(&dropped); });
}

void pending_blocks::poll(timeline* timeline) {
  const auto found = files_.find(timeline);
  if (found == files_.end())
    return;
  auto& entries = found->second;
  while (!entries.empty() && timeline->finished.reached(entries.begin()->first))
    add(*entries.extract(entries.begin()).mapped());
  if (entries.empty())
    files_.erase(found);
  else
    nofail([&] { new_heads_.push_back({timeline, entries.begin()->first}); });
}

void pending_blocks::poll() {
  for (auto next = files_.begin(); next != files_.end();) {
    const auto& [timeline, entries] = *next++;
    if (timeline->finished.reached(entries.begin()->first))
      poll(timeline);
  }
}

// A head that leaves here still finishes, and the poll that follows finds the next.
void pending_blocks::reuse_early(const block_owner& heap) {
  if (heap.rule == reuse_rule::once_finished)
    return;
  const std::pair now{heap.timeline->submitted(), heap.timeline->issued.value()};
  if (std::exchange(looked_at_[&heap], now) == now)
    return;

  for (auto next = files_.begin(); next != files_.end();) {
    std::erase_if(next->second, [&](const auto& filed) {
      block& dropped = *filed.second;
      if (dropped.owner != &heap || !try_make_reusable(dropped))
        return false;
      if (dropped.budget)
        refund_when_idle(dropped);
      nofail([&] { ready_.push_back(&dropped); });
      return true;
    });
    next = next->second.empty() ? files_.erase(next) : std::next(next);
  }
}

std::vector<command_id> pending_blocks::last_commands() const {
  std::map<timeline*, std::uint64_t> last;
  const auto note = [&](command_id user) {
    last[user.timeline] = std::max(last[user.timeline], user.number);
  };
  for (const auto& [timeline, entries] : files_)
    for (const auto& [number, dropped] : entries)
      dropped->users.for_each(note);
  std::vector<command_id> commands;
  commands.reserve(last.size());
  for (const auto& [timeline, number] : last)
    commands.push_back({timeline, number});
  return commands;
}

void pending_blocks::file(command_id under, block& waiting) {
  nofail([&] {
    auto& entries = files_[under.timeline];
    if (entries.empty() || under.number < entries.begin()->first)
      new_heads_.push_back(under);
    entries.emplace(under.number, &waiting);
  });
}

} // namespace troupe::detail
