#include "runtime/c_api/pointer_device.hpp"

#include "runtime/core/completion.hpp"
#include "runtime/core/device_guard.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/async_allocation.hpp"

#include <spdlog/fmt/fmt.h>

#include <bit>

namespace troupe::detail {
namespace {

/// One wait is enough, unless other threads take the memory that it freed.
constexpr int most_waits = 100;

/// How long an allocation waits for regions to give way. Its own thread may be what pins them.
constexpr std::chrono::seconds longest_wait_for_eviction{5};

/// A page, which is as far as the driver aligns anything.
constexpr std::size_t max_alignment = std::size_t{2} << 20;

/// CUDA's other name for the null stream, which unlike null can be a key.
const void* const legacy_stream = reinterpret_cast<void*>(1); // NOLINT(performance-no-int-to-ptr)

const void* key_of(const void* native) noexcept {
  return native != nullptr ? native : legacy_stream;
}

void* c_name_of(void* native) noexcept {
  return native != legacy_stream ? native : nullptr;
}

/// Ends the charge of a block that is about to be dropped.
void refund_live(block& live) noexcept {
  if (live.budget)
    live.budget->live_bytes.subtract(live.memory.size());
  refund(live);
}

/// Whether a stream other than its own has been recorded as a user.
bool is_used_elsewhere(const block& live) {
  bool found = false;
  live.host_uses.for_each(
      [&](const timeline& timeline, host_use) { found = found || timeline.stream != live.stream; });
  return found;
}

/// It goes by the block's address, since `data` is null after a shutdown.
template <class Buffer>
void* enter(pointer_table<Buffer>& table, Buffer made) {
  void* pointer = handle_access::block_of(made)->memory.begin;
  table.insert(pointer, std::move(made));
  return pointer;
}

/// Waits in line, since only such a request hears when a region has been saved or unpinned. Null if
/// none was in time.
void* enter_by_evicting(pointer_table<buffer>& table, std::size_t bytes, const stream& on,
                        std::size_t alignment, const budget* charged) {
  const std::size_t size = round_up(bytes, alignment);
  for (const std::size_t slack : {std::size_t{0}, alignment - granule}) {
    future<buffer> request =
        on.async_allocate(size + slack, {.timeout = longest_wait_for_eviction, .budget = charged});
    request.wait();
    if (request.error() != nullptr && request.error()->code() == errc::timed_out)
      return nullptr;
    buffer made = request.get();
    void* pointer = made.data();
    if (std::size_t room = made.size(); std::align(alignment, size, pointer, room) != nullptr) {
      table.insert(pointer, std::move(made));
      return pointer;
    }
  }
  return nullptr;
}

} // namespace

pointer_device::pointer_device(device opened) : device_(std::move(opened)) {}

void* pointer_device::allocate(std::size_t bytes, void* native, std::size_t alignment,
                               const budget* charged, bool transient) {
  if (alignment != 0 && (!std::has_single_bit(alignment) || alignment > max_alignment))
    throw error{
        errc::invalid_argument,
        fmt::format("an alignment of {} is not a power of two up to {}", alignment, max_alignment)};
  if (bytes == 0)
    return nullptr;
  if (native != nullptr) // The legacy stream cannot be captured.
    refuse_capture(native, "allocate");
  const stream& on = adopted(native, transient);

  const bool reserved = charged != nullptr && handle_access::state_of(*charged).is_reservation();
  bool outwaited = false;
  for (int waits = 0;; ++waits) {
    try {
      return try_allocate(bytes, on, std::max(alignment, granule), charged);
    } catch (const error& why) {
      // No amount of waiting for the device gets it past the requests that are ahead of it.
      if (why.code() != errc::would_block ||
          (outwaited && !reserved && device_.stats().waiters != 0))
        throw;
      if (handle_access::state_of(device_).host_is_capturing())
        throw error{errc::out_of_memory,
                    fmt::format("{}; nothing can wait for that during a capture", why.what())};
      if (waits == most_waits)
        throw error{errc::out_of_memory, why.what()};
    }
    if (waits == 0 && !device_.place().on_host() && device_.stats().paging.bytes != 0)
      if (void* pointer =
              enter_by_evicting(live_, bytes, on, std::max(alignment, granule), charged))
        return pointer;
    if (waits == 0 && charged != nullptr && device_.stats().pending_blocks != 0) {
      device_.drain().get(); // A tenant's own recorded blocks may be all that is in its way.
      continue;
    }
    outwait_work("wait for memory");
    outwaited = true;
    if (waits != 0) // It completes once the reaper has freed the segments that are on their way.
      device_.trim().get();
  }
}

// Sizes that are all multiples of the alignment keep every block of a heap aligned. Only where
// callers mix alignments on one stream must a block be padded at its start too.
void* pointer_device::try_allocate(std::size_t bytes, const stream& on, std::size_t alignment,
                                   const budget* charged) {
  stream_state& own = handle_access::state_of(on);
  allocation_options options = charged_to(budget_on(own.device, charged));
  for (std::size_t slack = 0;; slack = alignment - granule) {
    options.padding = bytes <= max_limit ? round_up(bytes, alignment) + slack - bytes : 0;
    block& taken = *detail::allocate(own.heap_for_buffers(), bytes + options.padding, options);
    buffer made = buffer_on(own, taken);
    void* pointer = taken.memory.begin;
    std::size_t room = taken.memory.size();
    if (std::align(alignment, round_up(bytes, alignment), pointer, room) != nullptr) {
      live_.insert(pointer, std::move(made));
      return pointer;
    }
    if (!taken.is_being_cleared()) // Nothing has been launched on it, so its drop needs no fence.
      taken.host_uses.clear();
  }
}

void* pointer_device::allocate_sparse(std::size_t bytes, void* native, const budget* charged) {
  if (bytes == 0)
    return nullptr;
  if (native != nullptr)
    refuse_capture(native, "allocate");
  const stream& on = adopted(native);
  return enter(sparse_, charged != nullptr ? on.allocate_sparse(bytes, *charged)
                                           : on.allocate_sparse(bytes));
}

void* pointer_device::add_paged(buffer made) {
  return made.size() != 0 ? enter(paged_, std::move(made)) : nullptr;
}

// Its own stream may reuse the memory at once, so there the charge need not outlast queued work.
// These callers wait for memory that they need, so the stream needs no event until then.
bool pointer_device::free(void* pointer) noexcept {
  const std::optional<buffer> freed = live_.take(pointer);
  if (!freed)
    return paged_.take(pointer) || sparse_.take(pointer);
  block& live = *handle_access::block_of(*freed);
  if (live.budget && !is_used_elsewhere(live))
    refund_live(live);

  stream_state& own = *live.stream;
  if (own.has_host_launches() && own.generation() == live.stream_generation &&
      live.owner == own.scratch) {
    live.ready_after = std::max(live.ready_after, own.owe_fence());
    live.host_uses.forget(own.timeline);
  }
  return true;
}

const buffer* pointer_device::find(const void* pointer) noexcept {
  if (const buffer* ordinary = live_.find(pointer))
    return ordinary;
  if (const buffer* paged = paged_.find(pointer))
    return paged;
  return sparse_.find(pointer);
}

const sparse_buffer& pointer_device::sparse(const void* pointer) {
  if (const sparse_buffer* found = sparse_.find(pointer))
    return *found;
  throw error{errc::invalid_argument, fmt::format("{} is not a live sparse buffer on {}", pointer,
                                                  to_string(device_.place()))};
}

std::optional<block_info> pointer_device::describe(const void* pointer) noexcept {
  const buffer* found = find(pointer);
  if (found == nullptr)
    return std::nullopt;
  const block& live = *handle_access::block_of(*found);
  void* native = live.stream != nullptr ? live.stream->current_native() : nullptr;
  return block_info{.address = live.memory.begin,
                    .bytes = live.memory.size(),
                    .requested_bytes = live.requested_bytes,
                    .state = block_info::live,
                    .native_stream = c_name_of(native)};
}

std::vector<block_info> pointer_device::blocks() const {
  std::vector<block_info> all = device_.blocks();
  for (block_info& each : all)
    each.native_stream = c_name_of(each.native_stream);
  return all;
}

// Unlike `stream::record`, this orders nothing, so it never has to wait for the stream's actor.
void pointer_device::keep_for(const buffer& used, void* native) {
  stream_state& user = handle_access::state_of(adopted(native));
  if (user.device.driver->traits().asynchronous)
    handle_access::block_of(used)->host_uses.declare(user.timeline, host_use::holds);
}

void pointer_device::keep_held_for(const access& used, void* native) {
  const stream& user = adopted(native);
  if (!device_.place().on_host())
    user.record(used);
}

bool pointer_device::knows(void* native) noexcept {
  return streams_.find(key_of(native)) != nullptr;
}

void pointer_device::forget(void* native) {
  if (key_of(native) == legacy_stream) // Nobody can destroy it, and any record may name it.
    return;
  if (handle_access::state_of(device_).host_is_capturing() && knows(native))
    throw error{errc::not_supported, "cannot forget a stream during a capture"};
  future<void> closed;
  while (std::optional<stream> known = streams_.take(native)) // Two threads may each have added it.
    closed = known->close();
  if (closed.valid())
    closed.get();
}

// The events that are recorded already must be out of the way too: a driver may forbid waiting for
// one once its stream is capturing.
void pointer_device::before_capture() {
  device_state& own = handle_access::state_of(device_);
  if (own.driver->graphs() == nullptr)
    throw error{errc::not_supported, to_string(own.where) + " has no graphs"};
  own.streams.for_each(
      [](stream_state& each) { each.pay_owed_fence(); }); // To make the cache idle.
  ask_and_wait<capture_begins>(own.reaper);
  const std::vector<command_id> last_issued =
      nofail([&] { return ask_and_wait<pause_adopted>(own.actor); }); // It ends the above.
  own.host_capture_began();
  for (const command_id each : last_issued)
    await(each.timeline->finished, each.number);
}

void pointer_device::after_capture() {
  device_state& own = handle_access::state_of(device_);
  if (!own.host_capture_ended())
    throw error{errc::invalid_argument, "no capture was announced on " + to_string(own.where)};
  own.actor.send(resume_adopted{});
}

void pointer_device::wait_for_device() const {
  refuse_any_capture("wait for the device");
  device_state& own = handle_access::state_of(device_);
  const device_guard here{own};
  if (const status waited = own.driver->wait_for_device(); !waited)
    throw own.fail(waited, "waiting for the device");
}

std::size_t pointer_device::trim() {
  outwait_work("trim");
  return device_.trim().get();
}

const stream& pointer_device::adopted(void* native, bool transient) {
  if (const stream* known = streams_.find(key_of(native)))
    return *known;
  if (native == nullptr && device_.place().on_host())
    return streams_.insert(key_of(native), device_.default_stream());
  device_state& own = handle_access::state_of(device_);
  const bool has_owner = key_of(native) != legacy_stream;
  if (transient && has_owner && own.where.kind == device_kind::xpu)
    throw error{errc::not_supported,
                "an XPU cannot be waited for as a whole, as a transient stream needs"};
  return streams_.insert(
      key_of(native),
      handle_access::make_stream(*ask_and_wait<look_up_stream>(
          own.actor, native,
          transient && has_owner ? look_up_stream::adopt_transient : look_up_stream::adopt)));
}

// A graph would go on using the memory after it was freed, and a wait could be for this thread.
void pointer_device::refuse_capture(void* native, const char* doing) const {
  device_state& own = handle_access::state_of(device_);
  if (own.driver->graphs() == nullptr)
    return;
  const device_guard here{own};
  if (own.driver->is_capturing(native))
    throw error{
        errc::not_supported,
        fmt::format("cannot {} on {} while a stream is capturing: troupe's C interface has no "
                    "graph pools",
                    doing, to_string(own.where))};
}

void pointer_device::refuse_any_capture(const char* doing) const {
  if (handle_access::state_of(device_).host_is_capturing())
    throw error{errc::not_supported,
                fmt::format("cannot {} on {} during a capture", doing, to_string(device_.place()))};
  handle_access::state_of(device_).streams.for_each([&](stream_state& each) {
    if (!each.retain(each.generation()))
      return;
    const stream kept = handle_access::make_stream(each); // Its owner cannot destroy it meanwhile.
    if (!each.facts.transient)
      refuse_capture(kept.native(), doing);
  });
}

void pointer_device::outwait_work(const char* doing) const {
  refuse_any_capture(doing);
  device_state& own = handle_access::state_of(device_);
  if (!own.paging.is_in_use.is_set() || own.where.on_host()) {
    device_.sync().get();
  } else {
    // A task on another stream may be keeping a region's pages for this very thread.
    std::vector<command_id> commands;
    own.streams.for_each([&](stream_state& each) {
      if (each.has_host_launches())
        commands.push_back(each.work_so_far());
    });
    after(own.runtime, std::move(commands), verdict_of(own)).get();
  }
  device_.drain().get();
}

} // namespace troupe::detail
