// Who holds what, and who waits.

#include "tests/model/ledger.hpp"

#include <algorithm>
#include <cassert>
#include <sstream>
#include <utility>

namespace troupe::model {
namespace {

std::string tenant_name(std::size_t tenant) {
  return tenant != none ? 't' + std::to_string(tenant) : "no tenant";
}

} // namespace

ledger::ledger(const contest& plan, bool paged, std::function<device_stats()> stats)
    : plan_(plan), paged_(paged), stats_(std::move(stats)) {
  for (const tenant_terms& each : plan.tenants)
    tenants_.push_back({each, each});
}

ledger::id ledger::ask(request made) {
  wanted_in_[made.tenant] = made.turn = turn_;
  if (made.what == wish::growth) {
    reservation& own = reservations_.at(made.reservation);
    made.priority = made.priority != 0 ? made.priority : own.priority;
    const auto [lowest, highest] = own.claims.value_or(std::pair{made.priority, made.priority});
    own.wished_bytes = std::max(own.claims ? own.wished_bytes : 0, made.bytes);
    own.claims = {std::min(lowest, made.priority), std::max(highest, made.priority)};
    own.in_pieces = own.in_pieces || !is_unused(made.reservation);
    made.may_move = spent_from(made.reservation, bound::least) == 0;
    own.busy = own.busy || (made.may_move && plan_.tight && !paged_);
  } else if (is_spending(made)) {
    reservation& own = reservations_.at(made.reservation);
    made.promised = made.bytes <= own.promised_bytes;
    own.promised_bytes = made.promised && own.fresh ? own.promised_bytes - made.bytes : 0;
    own.in_pieces = own.in_pieces || !made.promised || own.claims;
    own.spent_in = turn_;
    for (auto& [number, other] : requests_) // This one may be served first.
      other.promised = other.promised && (made.promised || other.reservation != made.reservation);
  }
  requests_.emplace(next_id_, made);
  return next_id_++;
}

void ledger::drop(id block) {
  auto& dropped = blocks_.at(block);
  const id reserved = dropped.reservation;
  note_freed(dropped.tenant);
  dropped.dropped = true;
  if (!held_)
    blocks_.erase(block);
  if (reserved == none)
    return;
  reservation& own = reservations_.at(reserved);
  own.busy = true;
  own.fresh = false;
  const bool is_whole =
      !own.in_pieces && !is_wanted(reserved) && spent_from(reserved, bound::least) == 0;
  own.promised_bytes = is_whole ? own.bytes : 0;
  for (auto& [number, each] : requests_)
    if (each.what == wish::growth && each.reservation == reserved)
      each.may_move = each.may_move || spent_from(reserved, bound::least) == 0;
}

void ledger::end(id reserved) {
  reservation& own = reservations_.at(reserved);
  note_freed(own.tenant);
  own.open = false;
  own.resized_in = turn_;
}

// It may have been granted at that very moment, and have been given back.
void ledger::cancelled(id asked) {
  const request gone = requests_.extract(asked).mapped();
  note_freed(gone.tenant);
  if (gone.what == wish::block) {
    grant(asked, gone);
    drop(asked);
  }
}

void ledger::begin_shrinking(id reserved, std::size_t bytes) {
  assert(!is_growing(reserved));
  reservation& own = reservations_.at(reserved);
  note_freed(own.tenant);
  own.resized_in = turn_;
  own.bytes = std::max(bytes, spent_from(reserved, bound::least));
  own.in_pieces = own.in_pieces || !is_unused(reserved);
  own.promised_bytes = own.in_pieces ? 0 : own.bytes;
  for (auto& [number, each] : requests_)
    each.promised = each.promised && each.reservation != reserved;
}

void ledger::shrunk(id reserved, std::size_t from_bytes, std::size_t bytes) {
  reservation& own = reservations_.at(reserved);
  if (bytes < own.bytes || (bytes > own.bytes && !is_wanted(reserved)))
    throw std::logic_error{"reservation " + std::to_string(reserved) + " has shrunk to " +
                           std::to_string(bytes)};
  own.bytes = bytes;
  if (bytes != from_bytes)
    own.preempted_in = 0;
}

void ledger::set_terms(std::size_t tenant, tenant_terms terms) {
  tenant_entry& own = tenants_.at(tenant);
  note_freed(tenant);
  own.changed_in = turn_;
  if (terms.share_bytes != own.terms.share_bytes)
    own.share_set_in = turn_;
  own.terms = terms;
  own.loosest = {std::max(own.loosest.limit_bytes, terms.limit_bytes),
                 std::min(own.loosest.share_bytes, terms.share_bytes)};
}

void ledger::set_held(bool held) {
  held_ = held;
  held_in_ = turn_;
  idle_ = false;
  std::erase_if(blocks_, [](const auto& each) { return each.second.dropped; });
}

void ledger::note_idle() {
  idle_ = true;
  for (auto& [number, each] : reservations_)
    each.busy = plan_.tight && !paged_ && is_growing(number);
}

void ledger::note_freed(std::size_t tenant) {
  freed_in_ = turn_;
  idle_ = false;
  if (tenant != none)
    tenants_[tenant].freed_in = turn_;
}

void ledger::take(const answer& given) {
  const request asked = requests_.extract(given.asked).mapped();
  if (given.refusal)
    return check_refusal(given.asked, asked, given.refusal);
  grant(given.asked, asked);
  check_grant(given.asked, asked);
}

void ledger::take_all(std::span<const answer> given) {
  std::map<id, request> answered;
  for (const answer& each : given)
    answered.insert(requests_.extract(each.asked));
  for (const answer& each : given) {
    const request& asked = answered.at(each.asked);
    if (!each.refusal)
      grant(each.asked, asked);
    else if (reservation* own = each.refusal == errc::preempted && asked.what == wish::growth
                                    ? &reservations_.at(asked.reservation)
                                    : nullptr;
             own != nullptr && own->preempted_in == 0)
      own->preempted_in = turn_;
  }
  for (const answer& each : given) {
    const request& asked = answered.at(each.asked);
    if (each.refusal) {
      check_refusal(each.asked, asked, each.refusal);
    } else {
      check_grant(each.asked, asked);
      check_order(each.asked, asked);
    }
  }
}

void ledger::next_turn() {
  ++turn_;
  for (tenant_entry& each : tenants_)
    each.loosest = each.terms;
  for (auto& [number, each] : reservations_)
    if (!is_growing(number))
      each.claims.reset();
  for (const auto& [number, each] : requests_)
    wanted_in_[each.tenant] = turn_;
  if (held_)
    held_in_ = turn_;
}

void ledger::take_pressure(std::size_t tenant, std::size_t bytes_short, bool over_budget) {
  if (bytes_short == 0 || wanted_in_[tenant] != turn_ || (over_budget && tenant == none) ||
      (!over_budget && !plan_.tight))
    throw std::logic_error{"word of pressure says that " + tenant_name(tenant) + " is short by " +
                           std::to_string(bytes_short) + (over_budget ? " in its budget" : "")};
  pressure_in_ = turn_;
}

void ledger::grant(id number, const request& asked) {
  if (asked.what == wish::growth)
    return grow(asked);
  if (asked.what == wish::reservation) {
    reservations_.emplace(
        number, reservation{asked.tenant, asked.bytes, asked.priority, turn_, turn_, asked.bytes});
    return;
  }
  bool may_lie_outside = false;
  if (is_spending(asked)) {
    reservation& own = reservations_.at(asked.reservation);
    own.spent_in = turn_;
    may_lie_outside = !asked.promised || own.busy;
  }
  blocks_.emplace(number,
                  block{asked.tenant, asked.reservation, asked.bytes, turn_, may_lie_outside});
  idle_ = idle_ && asked.tenant == none; // It may have to be cleared.
}

void ledger::grow(const request& asked) {
  reservation& own = reservations_.at(asked.reservation);
  if (asked.bytes <= own.bytes)
    return;
  const bool is_contested =
      own.spent_in == turn_ || own.resized_in == turn_ || is_wanted(asked.reservation);
  const std::size_t added = asked.bytes - std::exchange(own.bytes, asked.bytes);
  own.promised_bytes = is_contested ? 0 : own.in_pieces ? added : own.bytes;
  own.fresh = false;
  own.resized_in = turn_;
  own.preempted_in = 0;
}

bool ledger::is_growing(id reserved) const {
  return std::ranges::any_of(requests_, [&](const auto& each) {
    return each.second.what == wish::growth && each.second.reservation == reserved;
  });
}

/// Whether a request for a block in it has no answer yet.
bool ledger::is_wanted(id reserved) const {
  return std::ranges::any_of(requests_, [&](const auto& each) {
    return is_spending(each.second) && each.second.reservation == reserved;
  });
}

bool ledger::is_unused(id reserved) const {
  return !at(reserved).busy && !is_wanted(reserved) && spent_from(reserved, bound::least) == 0;
}

/// Less what has been asked for.
std::size_t ledger::unspent_bytes(id reserved) const {
  std::size_t spent = spent_from(reserved, bound::least);
  for (const auto& [number, each] : requests_)
    if (is_spending(each) && each.reservation == reserved)
      spent += each.bytes;
  return at(reserved).bytes - std::min(at(reserved).bytes, spent);
}

std::size_t ledger::spent_from(id reserved, bound kind) const {
  std::size_t bytes = 0;
  for (const auto& [number, each] : blocks_)
    if (each.reservation == reserved && (!each.dropped || kind == bound::most_now))
      bytes += each.bytes;
  return bytes;
}

std::size_t ledger::used_by(std::size_t tenant, bound kind) const {
  std::size_t bytes = 0;
  for (const auto& [number, each] : reservations_)
    if (each.tenant == tenant && each.open)
      bytes += each.bytes;
  for (const auto& [number, each] : blocks_)
    if (each.tenant == tenant && (each.reservation == none || !at(each.reservation).open) &&
        (!each.dropped || kind == bound::most_now))
      bytes += each.bytes;
  return bytes;
}

/// What the device would have out or set aside, if that tenant had so many bytes more.
std::size_t ledger::committed(bound kind, std::size_t tenant, std::size_t more_bytes) const {
  std::size_t bytes = used_by(none, kind) + (tenant == none ? more_bytes : 0);
  for (std::size_t each = 0; each < tenants_.size(); ++each)
    bytes += std::max(tenants_[each].terms.share_bytes,
                      used_by(each, kind) + (each == tenant ? more_bytes : 0));
  for (std::size_t each = 0; each < tenants_.size() && kind != bound::least; ++each)
    bytes += held_beside(each, kind);
  return bytes;
}

/// The blocks that may lie outside what is set aside for them. For a share, those are the ones that
/// are older than it, or that a reservation has left.
std::size_t ledger::held_beside(std::size_t tenant, bound kind) const {
  std::size_t bytes = 0;
  for (const auto& [number, each] : blocks_) {
    if (each.tenant != tenant || (each.dropped && kind != bound::most_now))
      continue;
    const tenant_entry& own = tenants_[each.tenant];
    const bool is_beside =
        each.reservation != none && at(each.reservation).open
            ? each.may_lie_outside
            : own.terms.share_bytes != 0 &&
                  (each.reservation != none || each.dropped || each.granted_in <= own.share_set_in);
    bytes += is_beside ? each.bytes : 0;
  }
  return bytes;
}

std::string ledger::describe(id number, const request& asked) {
  std::ostringstream out;
  out << "request " << number << " (" << tenant_name(asked.tenant) << ", priority "
      << asked.priority;
  if (asked.what == wish::growth)
    out << ", to grow reservation " << asked.reservation << " to ";
  else if (is_spending(asked))
    out << ", in reservation " << asked.reservation << (asked.promised ? ", promised " : ", for ");
  else
    out << (asked.what == wish::block ? ", for a block of " : ", to reserve ");
  out << asked.bytes << (asked.waits ? ")" : ", at once)");
  return out.str();
}

std::string ledger::describe() const {
  std::ostringstream out;
  out << (held_ ? "\n  a stream is held" : "");
  for (std::size_t index = 0; const tenant_entry& each : tenants_)
    out << "\n  " << tenant_name(index++) << ": limit=" << each.terms.limit_bytes
        << " share=" << each.terms.share_bytes;
  for (const auto& [number, each] : reservations_)
    if (each.open)
      out << "\n  reservation " << number << ": " << tenant_name(each.tenant)
          << " bytes=" << each.bytes << " priority=" << each.priority
          << (each.preempted_in != 0 ? " preempted" : "");
  for (const auto& [number, each] : blocks_) {
    out << "\n  block " << number << ": " << tenant_name(each.tenant) << " bytes=" << each.bytes
        << (each.dropped ? " dropped" : "");
    if (each.reservation != none)
      out << " in reservation " << each.reservation;
  }
  for (const auto& [number, each] : requests_)
    out << "\n  " << describe(number, each);
  return out.str();
}

} // namespace troupe::model
