#include "troupe/device.hpp"

#include "actors/shared/driver_retry.hpp"
#include "base/text.hpp"
#include "runtime/core/completion.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/reports/reports.hpp"

#include <algorithm>

namespace troupe {
namespace {

using detail::device_state;
using detail::handle_access;
using detail::stream_state;

/// A new stream with one counted handle.
stream_state& open_stream(device_state& device, const stream_options& options) {
  return *retry_throwing(device, [&] {
    return detail::ask_and_wait<detail::open_stream>(device.actor, options.priority,
                                                     std::string{options.name});
  });
}

/// Opened on first use. Not counted, so another thread may replace and close it; its heap stays.
stream_state& default_stream_of(device_state& device) {
  if (stream_state* current = device.default_stream())
    return *current;
  stream_state& opened = open_stream(device, {.name = "default"});
  stream_state& chosen = device.offer_default_stream(opened);
  if (&chosen != &opened)
    opened.release();
  return chosen;
}

/// Asks the device actor for news, in a way that can be withdrawn.
template <class Request, class News>
future<News> watch(const std::shared_ptr<device_state>& device) {
  const auto result = device->runtime.make_future_state<News>();
  const std::uint64_t number = device->next_request_number();
  result->before_answering([device, number](bool cancelled) {
    if (cancelled)
      device->actor.send(detail::withdraw{detail::memory_kind::main, number});
  });
  device->actor.send(Request{number, detail::promise<News>{result}});
  return future<News>{result};
}

} // namespace

place device::place() const {
  return state().where;
}

device_properties device::properties() const {
  device_properties all = static_cast<const device_properties&>(state().driver->traits());
  all.virtual_memory = state().virtual_memory;
  return all;
}

stream device::make_stream(stream_options options) const {
  if (options.priority < 0)
    throw error{errc::invalid_argument, "cannot make a stream of priority " +
                                            std::to_string(options.priority) +
                                            ": 0 is the lowest, and higher ones are more urgent"};
  detail::check_name("a stream", options.name);
  return handle_access::make_stream(open_stream(state(), options));
}

stream device::adopt_stream(void* native) const {
  return handle_access::make_stream(*detail::ask_and_wait<detail::look_up_stream>(
      state().actor, native, detail::look_up_stream::adopt));
}

stream device::find_stream(void* native) const {
  stream_state* found = detail::ask_and_wait<detail::look_up_stream>(state().actor, native,
                                                                     detail::look_up_stream::find);
  return found != nullptr ? handle_access::make_stream(*found) : stream{};
}

stream device::default_stream() const {
  for (;;) {
    stream_state& current = default_stream_of(state());
    if (!current.retain(current.generation()))
      continue;
    // It may have been replaced, closed and opened for someone else in between.
    stream handle = handle_access::make_stream(current);
    if (state().default_stream() == &current)
      return handle;
  }
}

void device::set_default_stream(const stream& replacement) const {
  stream_state* next = replacement ? &handle_access::state_of(replacement) : nullptr;
  if (next != nullptr && &next->device != &state())
    throw error{errc::invalid_argument,
                "the default stream of " + to_string(place()) + " must be one of its own streams"};
  if (next != nullptr)
    next->retain(next->generation());
  if (stream_state* previous = state().replace_default_stream(next))
    release_handle(*previous);
}

// Only an allocation from the heap alone can do without a handle. Any other may call the driver.
buffer device::allocate(std::size_t bytes) const {
  stream_state& on = default_stream_of(state());
  return on.has_host_launches() || detail::running_task != nullptr
             ? default_stream().allocate(bytes)
             : allocate_buffer(on, bytes);
}

std::optional<buffer> device::try_allocate(std::size_t bytes) const {
  return default_stream().try_allocate(bytes);
}

buffer device::allocate_pinned(std::size_t bytes) const {
  return handle_access::make_buffer(*detail::allocate(*state().pinned_heap, bytes));
}

future<void> device::sync() const {
  std::vector<detail::command_id> commands;
  state().streams.for_each([&](stream_state& each) { commands.push_back(each.work_so_far()); });
  return after(state().runtime, std::move(commands), verdict_of(state()));
}

future<void> device::drain() const {
  auto [answer, drained] = state().runtime.make_promise<void>();
  state().release.send(detail::drain_blocks{std::move(answer)});
  return std::move(drained);
}

future<std::size_t> device::trim() const {
  return detail::trim(state(), nullptr);
}

device_stats device::stats() const {
  const device_state& own = state();
  return {own.main_memory.snapshot(), own.pinned_memory.snapshot(), own.fast_bytes(),
          own.paging.snapshot(own.main_memory.paged_bytes.get())};
}

void device::set_limit(memory_size limit) const {
  const std::size_t bytes = limit.bytes_of(state().driver->traits().memory_bytes);
  detail::ask_and_wait<detail::change_limit>(state().actor, std::min(bytes, detail::max_limit));
}

void device::grant_peer(const device& peer) const {
  device_state& own = state();
  device_state& other = peer.state();
  if (&own.runtime != &other.runtime || own.where.kind != other.where.kind || &own == &other)
    throw error{errc::invalid_argument, "a peer of " + to_string(own.where) +
                                            " must be another device of its kind and runtime"};
  const auto has_path = [&] {
    const detail::device_guard here{own};
    return static_cast<bool>(own.driver->peers()->find_path(other.where.index));
  };
  // Segments are opened by the device that reaches them, and pages by their owner.
  if (!has_path() || !detail::ask_and_wait<detail::share_memory>(other.actor, own.where.index) ||
      !detail::ask_and_wait<detail::share_memory>(own.actor, other.where.index))
    throw error{errc::not_supported, "the driver has no direct path between " +
                                         to_string(own.where) + " and " + to_string(other.where)};
}

void device::reset_peaks() const {
  state().main_memory.reset_peak();
  state().pinned_memory.reset_peak();
}

std::vector<block_info> device::blocks() const {
  std::vector<block_info> all;
  for (const auto& segment : detail::ask_and_wait<detail::take_snapshot>(state().actor).segments)
    for (const detail::snapshot::piece& each : segment.pieces)
      all.push_back({.address = each.memory.begin,
                     .bytes = each.memory.size(),
                     .requested_bytes = each.requested_bytes,
                     .state = each.state,
                     .segment = segment.pieces.front().memory.begin,
                     .for_small_blocks = segment.for_small_blocks,
                     .native_stream = each.native_stream});
  std::ranges::sort(all, {}, &block_info::address);
  return all;
}

void device::save_snapshot(const std::string& path) const {
  detail::save_snapshot(state(), path);
}

device_health device::health() const {
  if (state().lost.get() != nullptr)
    return device_health::lost;
  return state().runtime.stopping.is_set() ? device_health::shut_down : device_health::serving;
}

future<error> device::lost() const {
  device_state& own = state();
  const error* why = own.lost.get();
  if (why == nullptr)
    return watch<detail::watch_health, error>(state_);
  const auto result = own.runtime.make_future_state<error>();
  result->deliver(*why);
  return future<error>{result};
}

future<memory_pressure> device::pressure() const {
  (void)state();
  return watch<detail::watch_pressure, memory_pressure>(state_);
}

device_state& device::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the device handle is empty"};
  state_->runtime.check_process();
  return *state_;
}

} // namespace troupe
