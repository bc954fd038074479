#include "actors/device/paging/use_forecast.hpp"

namespace troupe::detail {

void use_forecast::update() noexcept {
  while (page_demand* chain = device_.paging.announced.take_or_rest())
    while (chain != nullptr)
      add(std::move(std::exchange(chain, chain->next)->self));
  forget_finished();
}

std::size_t use_forecast::headroom(const budget_state* scope) const noexcept {
  const auto found = footprints_.find(scope);
  return found != footprints_.end() ? found->second.rbegin()->first : 0;
}

std::vector<command_id> use_forecast::last_commands() const {
  std::vector<command_id> last;
  last.reserve(queues_.size());
  for (const auto& [timeline, own] : queues_)
    last.push_back(own.demands.back().demand->command);
  return last;
}

void use_forecast::guard_headroom() noexcept {
  const bool is_short = std::ranges::any_of(footprints_, [this](const auto& each) {
    return each.second.rbegin()->first > regions_.evictable_bytes(each.first);
  });
  if (is_short) {
    device_.main_memory.block_shortcut();
    follow_all();
  }
  if (const std::size_t ended = std::exchange(shortcut_blocks_, is_short ? 1 : 0); ended != 0)
    device_.main_memory.unblock_shortcut(ended);
}

std::size_t use_forecast::position_of(const page_demand& queued) const noexcept {
  const auto own = queues_.find(queued.command.timeline);
  if (own == queues_.end())
    return 0;
  const auto& demands = own->second.demands;
  return static_cast<std::size_t>(
      std::ranges::lower_bound(demands, queued.command.number, {}, &queued_demand::number) -
      demands.begin());
}

void use_forecast::follow_until(command_id last) noexcept {
  if (const auto own = queues_.find(last.timeline); own != queues_.end())
    own->second.followed_until = std::max(own->second.followed_until, last.number);
}

void use_forecast::follow_all() noexcept {
  for (auto& [timeline, own] : queues_)
    own.followed_until = own.demands.back().number();
}

void use_forecast::subscribe() noexcept {
  for (auto& [timeline, own] : queues_) {
    const std::uint64_t first = own.demands.front().number();
    if (own.is_followed() && std::exchange(own.subscribed_to, first) != first)
      timeline->finishing.when(first, [&device = device_] { device.tell_pager(queues_changed{}); });
  }
}

// Callers that race can announce out of order.
void use_forecast::add(std::shared_ptr<page_demand> announced) noexcept {
  shortcut_blocks_ += announced->blocks_shortcut ? 1U : 0U;
  regions_.note_use(*announced);
  const command_id command = announced->command;
  if (command.timeline->finishing.reached(command.number))
    return;
  const bool lacks_pages = !is_ready(*announced);
  const footprint size = regions_.footprint_of(*announced);
  queued_demand added{std::move(announced), size};
  nofail([&] {
    auto& demands = queues_[command.timeline].demands;
    if (demands.empty() || demands.back().number() < command.number)
      demands.push_back(std::move(added));
    else
      demands.insert(std::ranges::lower_bound(demands, command.number, {}, &queued_demand::number),
                     added);
  });
  count(size, /*is_queued=*/true);
  if (lacks_pages)
    follow_until(command);
}

void use_forecast::count(const footprint& size, bool is_queued) noexcept {
  const auto count_in = [&](const budget_state* scope, std::size_t bytes) {
    if (bytes == 0)
      return;
    if (is_queued)
      return (void)nofail([&] { return ++footprints_[scope][bytes]; });
    auto& sizes = footprints_.at(scope);
    if (--sizes.at(bytes) == 0 && sizes.erase(bytes) != 0 && sizes.empty())
      footprints_.erase(scope);
  };
  count_in(nullptr, size.bytes);
  count_in(size.budget, size.budget_bytes);
}

void use_forecast::forget_finished() noexcept {
  for (auto each = queues_.begin(); each != queues_.end();) {
    const std::uint64_t finished = each->first->finishing.value();
    auto& demands = each->second.demands;
    for (; !demands.empty() && demands.front().number() <= finished; demands.pop_front())
      count(demands.front().size, /*is_queued=*/false);
    each = demands.empty() ? queues_.erase(each) : std::next(each);
  }
}

} // namespace troupe::detail
