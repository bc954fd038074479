#include "actors/shared/state.hpp"

#include <limits>

namespace troupe::detail {
namespace {

std::size_t not_below_zero(std::ptrdiff_t bytes) noexcept {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(bytes, 0));
}

/// Devices that share their events go by the first of their kind.
std::optional<place> event_domain_of(const device_state& device) noexcept {
  const driver_traits& traits = device.driver->traits();
  if (!traits.asynchronous || traits.events == event_reach::no_events)
    return std::nullopt;
  return traits.events == event_reach::same_kind ? place{device.where.kind} : device.where;
}

} // namespace

stream_state::stream_state(device_state& device, std::size_t index)
    : device(device), index(index), timeline(this, event_domain_of(device)) {
  timeline.close(); // Others can find this place before it has an actor.
}

void stream_state::open(std::shared_ptr<address<stream_message>> new_actor) noexcept {
  actor = std::move(new_actor);
  timeline.reopen();
  handles_ = (std::uint64_t{generation() + 1} << 32) + 1;
}

bool stream_state::retain(std::uint32_t wanted_generation) noexcept {
  std::uint64_t word = handles_;
  do {
    if (word >> 32 != wanted_generation || (word & count_mask) == 0)
      return false;
  } while (!handles_.compare_exchange_weak(word, word + 1));
  return true;
}

std::uint64_t stream_state::release() noexcept {
  return (--handles_ & count_mask) == 0 ? close() : 0;
}

std::uint64_t stream_state::close() noexcept {
  // A copy, since the next generation may begin before `send` returns.
  const auto closing = actor;
  if (direct)
    fence(); // Its last: later fences of this generation answer with it.
  const std::uint64_t last = timeline.close();
  closing->send(finish_stream{last});
  return last;
}

std::uint64_t stream_state::fence() noexcept {
  if (const std::uint64_t next = timeline.events.next_to_record(); next <= timeline.submitted())
    return next;

  // It cannot be refused, but none is added while one is queued, so they stay bounded.
  const std::uint64_t number = submit_empty({});
  return number != 0 ? number : timeline.submitted();
}

std::uint64_t stream_state::submit_empty(std::vector<command_id> waits) noexcept {
  const timeline::ticket ticket = timeline.take_ticket(std::numeric_limits<std::uint32_t>::max());
  if (ticket.verdict != timeline::ticket::granted)
    return 0;
  command empty{std::make_shared<outcome>(), std::move(waits), {}, {}};
  empty.result->command = {&timeline, ticket.number};
  const auto own = actor;
  own->send(std::move(empty));
  return ticket.number;
}

command_id stream_state::work_so_far() noexcept {
  if (direct)
    fence();
  return {&timeline, timeline.submitted()};
}

std::size_t stream_state::held_bytes() const noexcept {
  const auto of = [](const block_owner& heap) {
    return static_cast<std::ptrdiff_t>(heap.live_bytes()) + heap.borrowed_bytes;
  };
  return not_below_zero(of(*buffers) + (scratch != buffers ? of(*scratch) : 0));
}

void stream_state::publish(const stream_resources& held) noexcept {
  resource_count = held.objects.size();
  workspace_bytes = held.workspace.size();
}

memory_stats memory_account::snapshot() const noexcept {
  const auto less = [](std::size_t whole, std::size_t part) {
    return whole - std::min(whole, part);
  };
  memory_stats now{.limit_bytes = limit_bytes,
                   .reserved_bytes = reserved_bytes,
                   .peak_reserved_bytes = peak_reserved_bytes,
                   .pending_bytes = pending_bytes,
                   .pending_blocks = pending_blocks,
                   .promised_bytes = not_below_zero(promised_bytes),
                   .waiters = waiters,
                   .driver_calls = driver_calls};
  heaps.for_each([&](const block_owner& heap) {
    const std::size_t live = heap.live_bytes();
    now.live_bytes += live;
    now.graph_bytes += less(heap.set_aside_bytes, live);
  });
  now.cached_bytes = less(now.reserved_bytes, now.live_bytes + now.pending_bytes + now.graph_bytes);
  return now;
}

// Read twice, since growth between the first read and the store would otherwise be lost.
void memory_account::reset_peak() noexcept {
  peak_reserved_bytes = reserved_bytes.load();
  raise_to(peak_reserved_bytes, reserved_bytes);
}

device_state::device_state(runtime_state& runtime, place where,
                           std::unique_ptr<detail::driver> driver)
    : runtime(runtime), where(where), driver(std::move(driver)) {}

void device_state::activate() {
  const status active = driver->activate();
  if (active)
    return;
  lose(active);
  (void)driver->activate(); // Its last calls would otherwise go to whichever device is the default.
}

error device_state::fail(const status& result, std::string_view doing) {
  if (result.code != status::lost)
    return result.as_error(std::string{doing} + " on " + to_string(where));
  lose(result);
  return *lost.get();
}

void device_state::gave_back(const status& result, std::string_view what) {
  if (!result && lost.get() == nullptr)
    runtime.log.write(log_level::warning, fail(result, "freeing " + std::string{what}).what());
}

void device_state::lose(const status& result) {
  lose(result.text());
}

void device_state::lose(const std::string& cause) {
  if (lost.get() != nullptr)
    return;
  ++main_memory
        .shortcut_blockers; // First, so that nobody who has heard of the loss gets a cached block.
  ++pinned_memory.shortcut_blockers;
  const error why{errc::device_lost, to_string(where) + " is lost: " + cause};
  if (!lost.set(why))
    return;
  runtime.log.write(log_level::error, why.what());
  actor.send(device_faulted{});
}

void device_state::lose_with_actor(const std::string& cause) {
  lose(cause);
  runtime.log.guard("the driver", [this] { activate(); });
}

void runtime_state::outlive_orphans(bool all_counted) noexcept {
  for_orphans_ = shared_from_this();
  if (all_counted)
    forget_orphans(still_counting);
}

void runtime_state::forget_orphans(std::uint64_t count) noexcept {
  if (orphans_.fetch_sub(count) == count) {
    const auto last_share = std::move(for_orphans_);
  }
}

} // namespace troupe::detail
