#include "benchmarks/fast_share/requests.hpp"

#include <algorithm>
#include <optional>

namespace fast_share {
namespace {

using replay::action;
using replay::event;

bool allocates(const event& each) {
  return each.what == action::allocate;
}

std::size_t count_weights(const replay::trace& log) {
  const auto first_other = std::ranges::find_if_not(log.events, allocates);
  const auto last_allocation =
      std::find_if(log.events.rbegin(), log.events.rend(), allocates).base();
  std::vector<bool> freed(log.slots);
  for (auto at = first_other; at < last_allocation; ++at)
    if (at->what != action::nothing && !allocates(*at))
      freed[at->slot] = true;
  const auto first_tensor = std::find_if(log.events.begin(), first_other,
                                         [&](const event& each) { return freed[each.slot]; });
  return static_cast<std::size_t>(first_tensor - log.events.begin());
}

} // namespace

std::vector<request> requests_of(const replay::trace& log) {
  std::vector<request> requests;
  std::vector<std::optional<std::size_t>> tensor_in(log.slots);
  std::size_t live = 0;
  for (std::size_t at = count_weights(log); at < log.events.size(); ++at) {
    const event& each = log.events[at];
    if (allocates(each)) {
      request& current = live++ == 0 ? requests.emplace_back() : requests.back();
      tensor_in[each.slot] = current.sizes.size();
      current.steps.push_back({current.sizes.size(), false});
      current.sizes.push_back(each.bytes);
    } else if (each.what != action::nothing && tensor_in[each.slot]) {
      requests.back().steps.push_back({*tensor_in[each.slot], true});
      --live;
    }
  }
  return requests;
}

} // namespace fast_share
