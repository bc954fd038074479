// Whether an answer was allowed.

#include "tests/model/ledger.hpp"

#include <algorithm>

namespace troupe::model {

void ledger::check_grant(id number, const request& granted) const {
  const auto complain = [&](const char* what) {
    throw std::logic_error{describe(number, granted) + " was granted beyond " + what};
  };
  if (is_spending(granted)) {
    const reservation& own = at(granted.reservation);
    if (spent_from(granted.reservation, bound::least) > own.bytes &&
        !is_growing(granted.reservation))
      complain("its reservation");
    return;
  }
  // A growth that was answered before its reservation ended adds nothing to what is held now.
  if (granted.what == wish::growth && !at(granted.reservation).open)
    return;

  std::size_t held = used_bytes(none);
  std::size_t with_shares = held;
  for (std::size_t tenant = 0; tenant < tenants_.size(); ++tenant) {
    held += used_bytes(tenant);
    with_shares += std::max(used_bytes(tenant), tenants_[tenant].loosest.share_bytes);
  }
  if (held > plan_.limit_bytes)
    complain("the device's limit");
  const tenant_entry* own = granted.tenant != none ? &tenants_[granted.tenant] : nullptr;
  if (own != nullptr && used_bytes(granted.tenant) > own->loosest.limit_bytes)
    complain("its budget");
  if (with_shares > plan_.limit_bytes &&
      (own == nullptr ||
       (own->changed_in != turn_ &&
        used_bytes(granted.tenant) >
            own->terms.share_bytes +
                (own->terms.share_bytes != 0 ? held_beside(granted.tenant, bound::most) : 0))))
    complain("what the guaranteed shares leave");
}

// Only a smaller request may pass one that is waiting for the same memory.
void ledger::check_order(id number, const request& granted) const {
  if (granted.what == wish::growth)
    return;
  const bool has_no_share =
      granted.tenant == none || (tenants_[granted.tenant].terms.share_bytes == 0 &&
                                 tenants_[granted.tenant].changed_in != turn_);
  for (const auto& [other_number, other] : requests_) {
    const bool competes = share_a_budget(granted, other) ||
                          (other.tenant == none && has_no_share && !is_spending(granted));
    const bool is_size_known =
        other.what != wish::growth ||
        (!(other.may_move && plan_.tight) && at(other.reservation).resized_in != turn_);
    if (competes && other.turn < turn_ && is_size_known && more_bytes(other) <= granted.bytes &&
        goes_before(other_number, other, number, granted))
      throw std::logic_error{describe(number, granted) + " has passed " +
                             describe(other_number, other)};
  }
}

void ledger::check_refusal(id number, const request& refused, std::error_code why) const {
  const reservation* own = refused.reservation != none ? &at(refused.reservation) : nullptr;
  bool allowed = false;
  if (refused.what == wish::growth && why == errc::preempted) {
    check_victim(number, refused);
    allowed = true;
  } else if (refused.what == wish::growth && why == errc::cancelled) {
    allowed = !own->open;
  } else if (is_spending(refused)) {
    allowed =
        (why == errc::out_of_memory && plan_.tight && !refused.promised) ||
        (why == errc::would_block && !refused.waits &&
         (own->busy || is_wanted(refused.reservation) || (plan_.tight && !refused.promised))) ||
        (why == errc::over_budget && refused.waits && refused.bytes > own->bytes) ||
        (why == errc::over_budget && refused.waits && own->resized_in == turn_);
  } else if (refused.waits) {
    allowed = (why == errc::over_budget && refused.tenant != none &&
               refused.bytes > tenants_[refused.tenant].terms.limit_bytes) ||
              (why == errc::out_of_memory && refused.bytes > plan_.limit_bytes);
  } else {
    const bool is_sure = alone_ && requests_.empty() && surely_fits(refused, bound::most_now);
    allowed = why == errc::would_block   ? !is_sure || !idle_
              : why == errc::over_budget ? !is_sure && refused.tenant != none
                                         : !is_sure && why == errc::out_of_memory && plan_.tight;
  }
  if (!allowed)
    throw std::logic_error{describe(number, refused) + " was refused for no good reason"};
}

void ledger::check_victim(id number, const request& growth) const {
  const auto complain = [&](const std::string& why) {
    throw std::logic_error{describe(number, growth) + " was preempted, though " + why};
  };
  const reservation& victim = at(growth.reservation);
  const tenant_entry& own = tenants_[growth.tenant];
  if (victim.resized_in == turn_)
    return;
  if ((freed_in_ != turn_ || (alone_ && held_in_ != turn_)) && surely_fits(growth, bound::most))
    complain("it fits once queued work has finished");

  // If its own budget had room all along, the device was what had none.
  const bool for_device =
      own.freed_in != turn_ && short_in_budget(growth, bound::most_now) == 0 && held_in_ != turn_;
  const bool is_again = victim.preempted_in < turn_;
  for (const auto& [other_number, other] : reservations_) {
    const tenant_entry& others = tenants_[other.tenant];
    const bool is_rival =
        other.tenant == growth.tenant ||
        (for_device && others.terms.share_bytes == 0 && others.changed_in != turn_);
    if (!is_rival || &other == &victim || !other.open || other.bytes == 0 ||
        other.resized_in == turn_)
      continue;
    const std::string name = "reservation " + std::to_string(other_number);
    if (!other.claims)
      complain(name + " is not waiting, and could make room");
    const bool is_same_scope = other.tenant == growth.tenant || other.preempted_in < turn_;
    if (!is_again && other.preempted_in != 0 && is_same_scope)
      complain(name + " has been too, and still holds its memory");
    if (!is_again && other.preempted_in == 0 &&
        std::pair{other.claims->second, growth.reservation} <
            std::pair{victim.claims->first, other_number})
      complain(name + " has a lower priority, or is younger");
  }
}

} // namespace troupe::model
