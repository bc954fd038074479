#include "actors/shared/budget_state.hpp"

#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

void note_promised(device_state& device, std::size_t more, std::size_t less) noexcept {
  device.main_memory.promised_bytes.add(static_cast<std::ptrdiff_t>(more - less));
}

} // namespace

budget_state::budget_state(device_state& device, std::string name, std::size_t limit_bytes,
                           bool clears)
    : device(device), name(std::move(name)), tenant(device.next_request_number()), clears(clears) {
  set_limit(limit_bytes);
  device.tenants.add(tenant);
  device.runtime.record(event::budget_made{this}, this->name);
}

budget_state::budget_state(std::shared_ptr<budget_state> parent, int priority)
    : device(parent->device), name(parent->name), parent(std::move(parent)),
      tenant(this->parent->tenant), clears(this->parent->clears), priority(priority) {
  device.runtime.record(event::budget_made{this}, name);
}

budget budget_state::make_handle() {
  struct closer {
    ~closer() {
      if (!runtime->is_inherited())
        state->close();
    }

    std::shared_ptr<runtime_state> runtime;
    std::shared_ptr<budget_state> state;
  };
  const auto owner = std::make_shared<closer>();
  owner->runtime = device.runtime.shared_from_this();
  owner->state = shared_from_this();
  budget made;
  made.state_ = {owner, this};
  handle_ = made.state_;
  return made;
}

budget budget_state::handle() const noexcept {
  budget copy;
  copy.state_ = handle_.lock();
  return copy;
}

bool budget_state::try_charge(std::size_t bytes) noexcept {
  const std::size_t limit = limit_bytes_;
  std::uint64_t word = word_;
  do {
    if (bytes > at_least_zero(room_in(word)))
      return false;
  } while (!word_.compare_exchange_weak(word, word - bytes));
  peak_bytes.raise_to(used_at(std::min(limit, limit_bytes()), word - bytes));
  if (is_reservation())
    note_promised(device, 0, bytes);
  return true;
}

void budget_state::give_back(std::size_t bytes, std::size_t returned_bytes) noexcept {
  std::uint64_t word = word_.fetch_add(bytes);
  if (returned_bytes != 0) { // The device actor may have asked for news in between.
    returning_bytes.subtract(returned_bytes);
    word |= word_.fetch_add(0) & notify;
  }
  if (is_reservation() && (word & closed) != 0)
    parent->refund(bytes);
  else if (is_reservation())
    note_promised(device, bytes, 0);
  if ((word & notify) != 0 && (word_.fetch_and(~notify) & notify) != 0)
    device.actor.send(budget_refunded{this});
}

// The device actor hears last, for the same reason as in `close`.
void budget_state::shrink_to(std::size_t bytes) noexcept {
  assert(is_reservation());
  shrinks_to_.set(std::max(bytes, live_bytes.get()));
  const bool has_changed = cut_room();
  const std::size_t returning = returning_bytes.get(); // A block may have been charged meanwhile.
  stop_shrinking_at(std::max(used_bytes(), returning) - returning);
  if (has_changed || size_bytes() < limit_bytes())
    device.actor.send(budget_changed{shared_from_this()});
}

void budget_state::go_on_shrinking() noexcept {
  if (is_closed() || size_bytes() == limit_bytes())
    return;
  notify_of_refund();
  if (cut_room())
    device.actor.send(budget_changed{shared_from_this()});
}

bool budget_state::cut_room() noexcept {
  const std::size_t bytes = shrinks_to_.get();
  std::size_t limit = limit_bytes_;
  std::size_t wanted = 0;
  do
    wanted = std::min(limit - std::min(limit, bytes), room_bytes());
  while (!limit_bytes_.compare_exchange_weak(limit, limit - wanted));

  // Another thread may have charged some of that room since, or closed it.
  std::uint64_t word = word_;
  std::size_t cut = 0;
  do
    cut = (word & closed) != 0 ? 0 : std::min(wanted, at_least_zero(room_in(word)));
  while (!word_.compare_exchange_weak(word, word - cut));
  limit_bytes_ += wanted - cut;
  if (cut != 0) {
    note_promised(device, 0, cut);
    parent->refund(cut);
  }
  return wanted != 0;
}

void budget_state::set_limit(std::size_t bytes) noexcept {
  assert(!is_reservation());
  const std::size_t old = limit_bytes_;
  limit_bytes_ = std::min(old, bytes);
  word_ += bytes - old;
  limit_bytes_ = bytes;
}

bool budget_state::try_widen(std::size_t bytes) noexcept {
  assert(is_reservation());
  stop_shrinking_at(SIZE_MAX);
  std::uint64_t word = word_;
  do {
    if ((word & closed) != 0)
      return false;
  } while (!word_.compare_exchange_weak(word, word + bytes));
  limit_bytes_ += bytes;
  note_promised(device, bytes, 0);
  return true;
}

// The device actor hears last. Until then it counts on a reservation to make room.
void budget_state::close() noexcept {
  const std::size_t unspent = at_least_zero(room_in(word_.fetch_or(closed)));
  if (is_reservation()) {
    note_promised(device, 0, unspent);
    parent->refund(unspent);
  }
  device.actor.send(budget_changed{shared_from_this()});
}

} // namespace troupe::detail
