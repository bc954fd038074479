// The moves of a contest. Only `allocate` and `set_limit` wait, and never for a held stream.

#include "tests/model/backend.hpp"
#include "tests/model/referee.hpp"

#include <algorithm>

namespace troupe::model {
namespace {

using wish = ledger::wish;

constexpr std::size_t visited_bytes = 256;

std::uint8_t mark_of(std::size_t tenant) {
  return static_cast<std::uint8_t>(tenant != none ? large_mark - tenant : 1);
}

template <class Map>
ledger::id pick_from(const Map& all, std::size_t pick) {
  return all.empty()
             ? none
             : std::next(all.begin(), static_cast<std::ptrdiff_t>(pick % all.size()))->first;
}

} // namespace

void referee::make(hand& own, const move& next) {
  switch (next.what) {
  case action::allocate:
    return allocate(own, next, {.tenant = next.tenant, .bytes = next.bytes});
  case action::request:
    return ask(own, next, {.tenant = next.tenant, .bytes = next.bytes});
  case action::reserve:
    return ask(own, next, {.what = wish::reservation, .tenant = next.tenant, .bytes = next.bytes});
  case action::grow_all:
    for (const auto& each : own.reservations)
      if (!with_ledger([&](const ledger& model) { return model.is_growing(each.first); }))
        make_in(own, each.first, next);
    return;
  case action::drop:
    if (const id block = pick_from(own.buffers, next.pick); block != none)
      drop(own, block);
    return;
  case action::cancel:
    if (const id asked = pick_from(own.requests, next.pick); asked != none)
      cancel(own, asked);
    return;
  case action::visit:
    if (const id block = pick_from(own.buffers, next.pick); block != none)
      visit(own, own.buffers.at(block), streams_[next.stream]);
    return;
  case action::trim:
    with_ledger([](ledger& model) { model.note_work(); });
    device_.trim();
    return;
  case action::watch:
    if (!pressure_.valid())
      pressure_ = device_.pressure();
    return;
  case action::set_limit:
    return set_limit(next.tenant, {next.bytes, next.share_bytes});
  case action::hold:
    return hold(next);
  case action::release:
    return release();
  default:
    break;
  }

  id reserved = pick_from(own.reservations, next.pick);
  for (const auto& each : own.reservations)
    if (next.what == action::end &&
        with_ledger([&](const ledger& model) { return model.at(each.first).preempted_in != 0; }))
      reserved = each.first;
  if (reserved != none)
    make_in(own, reserved, next);
}

void referee::make_in(hand& own, id reserved, const move& next) {
  const auto [known, unspent] = with_ledger([&](const ledger& model) {
    return std::pair{model.at(reserved), model.unspent_bytes(reserved)};
  });
  ledger::request wanted{.tenant = known.tenant, .reservation = reserved};
  switch (next.what) {
  case action::spend:
  case action::spend_all:
    wanted.bytes =
        std::min(unspent, next.what == action::spend ? next.bytes : known.promised_bytes);
    if (wanted.bytes != 0)
      allocate(own, next, wanted);
    return;
  case action::spend_later:
    wanted.bytes = std::min(next.bytes, known.bytes);
    if (wanted.bytes != 0)
      ask(own, next, wanted);
    return;
  case action::grow:
  case action::grow_all:
    wanted.what = wish::growth;
    // An earlier growth may have been granted by now, and a smaller size would then shrink it.
    wanted.bytes = std::max(known.bytes + next.bytes, known.claims ? known.wished_bytes : 0);
    return ask(own, next, wanted);
  case action::shrink:
    return shrink(own, reserved, next.bytes);
  case action::empty:
    return empty(own, reserved);
  default:
    if (next.variant)
      empty(own, reserved);
    return end(own, reserved);
  }
}

const budget* referee::payer_of(const hand& own, const ledger::request& wanted) const {
  if (wanted.reservation != none)
    return &own.reservations.at(wanted.reservation);
  return wanted.tenant != none ? &tenants_[wanted.tenant] : nullptr;
}

// The call is made under the lock, so that the ledger knows the order of asking.
void referee::ask(hand& own, const move& next, ledger::request wanted) {
  const budget* payer = payer_of(own, wanted);
  wanted.priority = next.priority;
  const std::lock_guard held{mutex_};
  pending& answer = own.requests[ledger_.ask(wanted)];
  const std::size_t page = plan_.page_bytes;
  if (next.what == action::request && next.variant && plan_.whole_pages && wanted.bytes > page)
    answer = streams_[next.stream].async_allocate({wanted.bytes - page, page},
                                                  {.priority = next.priority, .budget = payer});
  else if (wanted.what == wish::block)
    answer = streams_[next.stream].async_allocate(wanted.bytes,
                                                  {.priority = next.priority, .budget = payer});
  else if (wanted.what == wish::reservation)
    answer = payer->reserve(wanted.bytes, {.priority = next.priority});
  else
    answer = payer->resize(wanted.bytes, {.priority = next.priority});
}

void referee::allocate(hand& own, const move& next, ledger::request wanted) {
  const budget* payer = payer_of(own, wanted);
  const stream& on = streams_[next.stream];
  wanted.waits = false;
  ledger::answer given{with_ledger([&](ledger& model) { return model.ask(wanted); }), {}};
  try {
    buffer made = payer != nullptr ? on.allocate(wanted.bytes, *payer) : on.allocate(wanted.bytes);
    held_buffer& kept =
        own.buffers[given.asked] = {std::move(made), wanted.tenant, wanted.reservation};
    if (next.variant)
      visit(own, kept, on);
  } catch (const error& why) {
    given.refusal = why.code();
    const std::lock_guard held{mutex_};
    last_refusal_ = why.what();
  }
  with_ledger([&](ledger& model) { model.take(given); });
}

// Beside a growth, the size would depend on which came first.
void referee::shrink(hand& own, id reserved, std::size_t by_bytes) {
  std::unique_lock held{mutex_};
  if (!ledger_.can_follow_shrinking(reserved))
    return;
  const std::size_t before = ledger_.at(reserved).bytes;
  const std::size_t bytes = before - std::min(before, by_bytes);
  ledger_.begin_shrinking(reserved, bytes);
  const std::size_t most = ledger_.at(reserved).busy ? ledger_.at(reserved).bytes : before;
  held.unlock();
  const budget& real = own.reservations.at(reserved);
  if (const future<void> done = real.resize(bytes); !done.ready() || done.error() != nullptr)
    throw std::logic_error{"shrinking was not done when the call returned"};
  while (real.stats().limit_bytes > most) // What queued work holds goes when that has finished.
    catch_up();
  held.lock();
  ledger_.shrunk(reserved, before, real.stats().limit_bytes);
}

void referee::empty(hand& own, id reserved) {
  for (auto each = own.buffers.begin(); each != own.buffers.end();)
    if (const auto spent = each++; spent->second.reservation == reserved)
      drop(own, spent->first);
}

// A request for a block would keep it open.
void referee::end(hand& own, id reserved) {
  for (auto each = own.requests.begin(); each != own.requests.end();) {
    const auto open = each++;
    if (std::holds_alternative<future<buffer>>(open->second) &&
        with_ledger([&](const ledger& model) {
          return model.request_at(open->first).reservation == reserved;
        }))
      cancel(own, open->first);
  }
  with_ledger([&](ledger& model) { model.end(reserved); });
  own.reservations.erase(reserved);
}

void referee::drop(hand& own, id block) {
  with_ledger([&](ledger& model) { model.drop(block); });
  own.buffers.erase(block);
}

void referee::cancel(hand& own, id asked) {
  if (!std::visit([](const auto& answer) { return answer.cancel(); }, own.requests.at(asked)))
    return;
  own.requests.erase(asked);
  with_ledger([&](ledger& model) { model.cancelled(asked); });
}

void referee::visit(hand& own, held_buffer& at, const stream& on) {
  with_ledger([](ledger& model) { model.note_work(); });
  for (const range part :
       {range{0, visited_bytes}, range{at.real.size() - visited_bytes, visited_bytes}}) {
    if (at.tenant != none)
      own.seen.emplace_back(at.tenant, on.download(read<std::uint8_t>(at.real, part)));
    on.fill(write(at.real, part), mark_of(at.tenant));
  }
}

void referee::check_visits(hand& own) {
  for (auto& [tenant, answer] : own.seen) {
    const std::vector<std::uint8_t> bytes = answer.get();
    for (std::size_t other = 0; other < tenants_.size(); ++other)
      if (other != tenant && std::ranges::count(bytes, mark_of(other)) != 0)
        complain("one tenant sees another's bytes");
  }
}

void referee::set_limit(std::size_t tenant, tenant_terms terms) {
  ledger_.set_terms(tenant, terms);
  tenants_[tenant].set_limit(terms.limit_bytes, terms.share_bytes);
}

// The supervisor does not know of this gate, since the ledger must know when it opens.
void referee::hold(const move& next) {
  if (held_)
    return;
  ledger_.set_held(true);
  streams_[next.stream].submit([until = held_.emplace(), in_task = next.variant,
                                &driver = backend_of(plan_.where)](task& running) {
    if (in_task)
      until.wait();
    else
      driver.call(running.native_stream(), [until] { until.wait(); });
  });
}

void referee::release() {
  if (const auto until = std::exchange(held_, std::nullopt)) {
    ledger_.set_held(false);
    until->open();
  }
}

} // namespace troupe::model
