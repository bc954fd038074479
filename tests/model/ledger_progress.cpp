// What fits, and so which answers are due.

#include "tests/model/ledger.hpp"

#include <algorithm>
#include <tuple>

namespace troupe::model {
namespace {

/// A waiter takes twice as long to give way each time, so a contest waits for only so many.
constexpr std::size_t most_outwaiting = 6;

std::size_t excess_of(std::size_t bytes, std::size_t limit) {
  return bytes - std::min(bytes, limit);
}

} // namespace

std::optional<std::string> ledger::answer_due() {
  for (const auto& [number, each] : requests_) {
    if (each.what == wish::growth && (!at(each.reservation).open || more_bytes(each) == 0))
      return describe(number, each) + " has nothing to wait for";
    const bool can_never_fit =
        is_spending(each)
            ? each.bytes > at(each.reservation).bytes
            : each.bytes > (each.tenant != none ? tenants_[each.tenant].terms.limit_bytes
                                                : plan_.limit_bytes);
    if (can_never_fit)
      return describe(number, each) + " can never fit";
    if (!surely_fits(each, bound::most_now))
      continue;
    if (!may_be_held_back(number, each))
      return describe(number, each) + " could be served";
    if (plan_.hold_back_time != contest::endless && outwaiting_.size() < most_outwaiting)
      outwaiting_.insert(number);
    if (outwaiting_.contains(number))
      return describe(number, each) + " could be served once others have given way";
  }
  for (std::size_t tenant = 0; tenant < tenants_.size(); ++tenant)
    if (is_deadlocked(tenant))
      return "all the reservations of t" + std::to_string(tenant) + " wait to grow";
  if (is_deadlocked(none))
    return "all the reservations on the device wait to grow";
  return std::nullopt;
}

// Of several, one may never have had its turn.
bool ledger::is_pressure_due() const {
  if (requests_.size() != 1)
    return false;
  const request& only = requests_.begin()->second;
  return !is_spending(only) && only.turn > pressure_in_ &&
         short_in_budget(only, bound::least) + (short_in_budget(only, bound::most_now) == 0 &&
                                                        !is_within_share(only.tenant) && !held_
                                                    ? short_on_device(only, bound::least)
                                                    : 0) !=
             0;
}

bool ledger::share_a_budget(const request& one, const request& other) {
  return is_spending(one) || is_spending(other)
             ? is_spending(one) && is_spending(other) && one.reservation == other.reservation
             : one.tenant == other.tenant;
}

bool ledger::goes_before(id number, const request& one, id other_number, const request& other) {
  return std::tuple{-one.priority, one.what != wish::growth, number} <
         std::tuple{-other.priority, other.what != wish::growth, other_number};
}

std::size_t ledger::more_bytes(const request& asked) const {
  return excess_of(asked.bytes, asked.what == wish::growth ? at(asked.reservation).bytes : 0);
}

std::size_t ledger::short_in_budget(const request& asked, bound kind) const {
  if (is_spending(asked))
    return excess_of(spent_from(asked.reservation, kind) + asked.bytes,
                     at(asked.reservation).bytes);
  if (asked.tenant == none)
    return 0;
  return excess_of(used_by(asked.tenant, kind) + more_bytes(asked),
                   tenants_[asked.tenant].terms.limit_bytes);
}

std::size_t ledger::short_on_device(const request& asked, bound kind) const {
  const std::size_t more = is_spending(asked) ? 0 : more_bytes(asked);
  return std::min(more_bytes(asked),
                  excess_of(committed(kind, asked.tenant, more), plan_.limit_bytes));
}

bool ledger::surely_fits(const request& asked, bound kind) const {
  if (short_in_budget(asked, kind) != 0)
    return false;
  const bool is_held = held_ && kind == bound::most_now;
  if (!plan_.tight || (asked.promised && !(is_held && at(asked.reservation).busy)))
    return true;

  // A segment cannot be freed while a stream is held.
  if (short_on_device(asked, kind) != 0 || (is_held && !paged_))
    return false;
  if (committed(kind) == 0)
    return true;

  // Pages can be mapped anywhere, and one fits in any hole of a segment.
  const std::size_t range_bytes = asked.may_move ? asked.bytes : more_bytes(asked);
  if (plan_.whole_pages && (paged_ || range_bytes == plan_.page_bytes))
    return true;

  // Otherwise only memory that troupe has yet to take is sure to be in one piece.
  const std::size_t pages = (range_bytes + plan_.page_bytes - 1) / plan_.page_bytes;
  return kind == bound::most_now && asked.waits &&
         stats_().reserved_bytes + pages * plan_.page_bytes <= plan_.limit_bytes;
}

// A waiter holds others back only once it would fit but for what was granted since it came.
bool ledger::may_be_held_back(id number, const request& asked) const {
  const bool is_entitled =
      is_spending(asked) || (asked.tenant != none &&
                             used_by(asked.tenant, bound::most_now) + more_bytes(asked) <=
                                 tenants_[asked.tenant].terms.share_bytes &&
                             plan_.whole_pages && paged_ && !held_);
  return std::ranges::any_of(requests_, [&](const auto& entry) {
    const request& other = entry.second;
    if (!goes_before(entry.first, other, number, asked))
      return false;
    const bool same_budget = share_a_budget(asked, other);
    const std::size_t over_budget = short_in_budget(other, bound::least);
    if (same_budget && short_in_budget(other, bound::most_now) != 0 &&
        over_budget <= granted_since(other, true))
      return true;
    return plan_.tight && over_budget == 0 &&
           (same_budget || !(is_entitled || is_spending(other))) &&
           short_on_device(other, bound::least) <= granted_since(other, false);
  });
}

std::size_t ledger::granted_since(const request& asked, bool in_its_budget) const {
  std::size_t bytes = 0;
  const auto count = [&](const auto& each) {
    if (each.granted_in >= asked.turn && (!in_its_budget || each.tenant == asked.tenant))
      bytes += each.bytes;
  };
  for (const auto& [number, each] : reservations_)
    if (each.open)
      count(each);
  for (const auto& [number, each] : blocks_)
    if (each.dropped) // It may be waiting for that too.
      bytes += each.bytes;
    else
      count(each);
  return bytes;
}

bool ledger::is_within_share(std::size_t tenant) const {
  return tenant != none && tenants_[tenant].terms.share_bytes != 0 &&
         used_bytes(tenant) <= tenants_[tenant].terms.share_bytes;
}

/// Whether all the reservations that could make room in a tenant's budget, or with `none` on the
/// device, wait for room there.
bool ledger::is_deadlocked(std::size_t scope) const {
  if (held_)
    return false;
  const bool is_patient = plan_.hold_back_time == contest::endless;
  std::size_t waiting = 0;
  for (const auto& [number, each] : reservations_) {
    if (scope != none && each.tenant != scope)
      continue;
    if (!each.open) {
      if (is_patient && spent_from(number, bound::least) != 0) // Those buffers may go next.
        return false;
    } else if (each.bytes != 0 && !is_growing(number)) {
      if (scope != none || !is_within_share(each.tenant))
        return false;
    } else if (each.bytes != 0 && (scope != none || !is_within_share(each.tenant))) {
      ++waiting;
    }
  }
  const bool any_fits_its_budget = std::ranges::any_of(requests_, [&](const auto& entry) {
    const request& each = entry.second;
    return each.what == wish::growth && at(each.reservation).bytes != 0 &&
           (scope != none ? each.tenant == scope : !is_within_share(each.tenant)) &&
           short_in_budget(each, bound::least) == 0;
  });
  // The only one is preempted when the program has had time to drop a buffer.
  return waiting > (is_patient ? 1 : 0) && any_fits_its_budget == (scope == none);
}

} // namespace troupe::model
