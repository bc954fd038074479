#include "actors/device/paging/use_forecast.hpp"

namespace troupe::detail {
namespace {

std::uint64_t number_of(const std::shared_ptr<page_demand>& demand) noexcept {
  return demand->command.number;
}

} // namespace

std::size_t use_forecast::position_of(const page_demand& queued) const noexcept {
  const auto own = queues_.find(queued.command.timeline);
  if (own == queues_.end())
    return 0;
  const auto& demands = own->second.demands;
  return static_cast<std::size_t>(
      std::ranges::lower_bound(demands, queued.command.number, {}, number_of) - demands.begin());
}

void use_forecast::follow_until(command_id last) noexcept {
  if (const auto own = queues_.find(last.timeline); own != queues_.end())
    own->second.followed_until = std::max(own->second.followed_until, last.number);
}

void use_forecast::follow_all() noexcept {
  for (auto& [timeline, own] : queues_)
    own.followed_until = number_of(own.demands.back());
}

void use_forecast::subscribe() noexcept {
  for (auto& [timeline, own] : queues_) {
    const std::uint64_t first = number_of(own.demands.front());
    if (own.is_followed() && std::exchange(own.subscribed_to, first) != first)
      timeline->finishing.when(first, [&device = device_] { device.tell_pager(queues_changed{}); });
  }
}

// Callers that race can announce out of order.
void use_forecast::add(std::shared_ptr<page_demand> announced) noexcept {
  const command_id command = announced->command;
  if (command.timeline->finishing.reached(command.number))
    return;
  const bool lacks_pages = !std::ranges::all_of(
      announced->uses(), [](const page_use& use) { return use.block->is_ready.is_set(); });
  nofail([&] {
    auto& demands = queues_[command.timeline].demands;
    if (demands.empty() || number_of(demands.back()) < command.number)
      demands.push_back(std::move(announced));
    else
      demands.insert(std::ranges::lower_bound(demands, command.number, {}, number_of), announced);
  });
  if (lacks_pages)
    follow_until(command);
}

void use_forecast::forget_finished() noexcept {
  for (auto each = queues_.begin(); each != queues_.end();) {
    const std::uint64_t finished = each->first->finishing.value();
    auto& demands = each->second.demands;
    while (!demands.empty() && number_of(demands.front()) <= finished)
      demands.pop_front();
    each = demands.empty() ? queues_.erase(each) : std::next(each);
  }
}

} // namespace troupe::detail
