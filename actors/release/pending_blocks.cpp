#include "actors/release/pending_blocks.hpp"

namespace troupe::detail {

void pending_blocks::add(block& dropped) {
  looked_at_.erase(dropped.owner);
  command_id unfinished;
  dropped.users.for_each(
      [&](command_id user) { unfinished = has_finished(user) ? unfinished : user; });
  if (unfinished.timeline != nullptr)
    return file(unfinished, {&dropped});
  dropped.forget_users();
  refund(take_charge(dropped));
  nofail([&] { ready_.push_back(&dropped); });
}

void pending_blocks::poll(timeline* timeline) {
  const auto found = files_.find(timeline);
  if (found == files_.end())
    return;
  auto& entries = found->second;
  while (!entries.empty() && timeline->finished.reached(entries.begin()->first)) {
    const entry first = std::move(entries.extract(entries.begin()).mapped());
    if (first.dropped != nullptr)
      add(*first.dropped);
    refund(first);
  }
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

  const std::size_t ready_before = ready_.size();
  for (auto next = files_.begin(); next != files_.end();) {
    std::erase_if(next->second, [&](const auto& filed) {
      block* dropped = filed.second.dropped;
      const bool reusable =
          dropped != nullptr && dropped->owner == &heap && try_make_reusable(*dropped);
      if (reusable)
        nofail([&] { ready_.push_back(dropped); });
      return reusable;
    });
    next = next->second.empty() ? files_.erase(next) : std::next(next);
  }
  // A fence that is only owed may never come, so no charge waits for one.
  for (std::size_t index = ready_before; index < ready_.size(); ++index)
    if (block& reusable = *ready_[index]; reusable.budget)
      file({heap.timeline, std::min(reusable.ready_after, now.first)}, take_charge(reusable));
}

std::vector<command_id> pending_blocks::last_commands() const {
  std::map<timeline*, std::uint64_t> last;
  const auto note = [&](command_id user) {
    last[user.timeline] = std::max(last[user.timeline], user.number);
  };
  for (const auto& [timeline, entries] : files_) {
    for (const auto& [number, filed] : entries) {
      note({timeline, number});
      if (filed.dropped != nullptr)
        filed.dropped->users.for_each(note);
    }
  }
  std::vector<command_id> commands;
  commands.reserve(last.size());
  for (const auto& [timeline, number] : last)
    commands.push_back({timeline, number});
  return commands;
}

pending_blocks::entry pending_blocks::take_charge(block& dropped) noexcept {
  return {.budget = std::move(dropped.budget), .bytes = dropped.memory.size()};
}

void pending_blocks::refund(const entry& owed) noexcept {
  if (owed.budget == nullptr)
    return;
  owed.budget->refund(owed.bytes);
  owed.budget->returning_bytes.subtract(owed.bytes);
}

void pending_blocks::file(command_id under, entry waiting) {
  nofail([&] {
    auto& entries = files_[under.timeline];
    if (entries.empty() || under.number < entries.begin()->first)
      new_heads_.push_back(under);
    entries.emplace(under.number, std::move(waiting));
  });
}

} // namespace troupe::detail
