// An allocator behind other libraries' interfaces, which name an alignment and expect bad_alloc.

#include "actors/sync/pointer_table.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"
#include "troupe/detail/stream_memory.hpp"
#include "troupe/host_resource.hpp"

#include <spdlog/fmt/fmt.h>

#include <bit>
#include <limits>
#include <new>

namespace troupe {
namespace {

using detail::granule;
using detail::stream_state;

/// Made while troupe's own error is being handled, which it nests.
class memory_is_short final : public std::bad_alloc, public std::nested_exception {
public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it mistakes the member for a temporary.
  explicit memory_is_short(const error& why) noexcept : why_(why) {}
  [[nodiscard]] const char* what() const noexcept override { return why_.what(); }

private:
  error why_;
};

template <class Fn>
decltype(auto) or_bad_alloc(Fn allocate) {
  try {
    return allocate();
  } catch (const error& why) {
    if (why.code() == errc::out_of_memory || why.code() == errc::over_budget ||
        why.code() == errc::would_block)
      throw memory_is_short{why};
    throw;
  }
}

/// The size of a block that holds `bytes` at that alignment, wherever it begins.
std::size_t padded(std::size_t bytes, std::size_t alignment) {
  if (!std::has_single_bit(alignment))
    throw error{errc::invalid_argument,
                fmt::format("cannot align to {} bytes, which is not a power of two", alignment)};
  const std::size_t padding = alignment - std::min(alignment, granule);
  return std::min(bytes, std::numeric_limits<std::size_t>::max() - padding) + padding;
}

void* aligned(void* start, std::size_t alignment) noexcept {
  return static_cast<std::byte*>(start) +
         (-reinterpret_cast<std::uintptr_t>(start) & (alignment - 1));
}

/// Blocks until the work of a new block's earlier owners has finished, and the clearing of their
/// bytes. All of it has been launched.
void outwait_owners(stream_state& stream, const detail::block& allocated) {
  if (!allocated.is_being_cleared() && (allocated.owner != stream.scratch ||
                                        stream.timeline.finished.reached(allocated.ready_after)))
    return;
  if (task_on(stream) != nullptr) { // It may be the last owner itself, and has no event yet.
    if (const auto waited = stream.device.driver->wait_for_stream(stream.facts.native); !waited)
      throw stream.device.fail(waited, "waiting for a stream");
  } else if (detail::must_not_wait()) {
    throw error{errc::would_block, "the allocator's stream is still using the memory, and another "
                                   "stream's task or a continuation must not wait for it"};
  } else {
    await(stream.timeline.finished, stream.make_good(allocated.ready_after));
  }
}

/// Ends a block's loan, and keeps it from being reused until the stream is done with what it has
/// been given so far.
void take_back(stream_state& stream, const buffer& doomed) noexcept {
  if (stream.device.runtime.is_inherited())
    return;
  stream.device.loans.take_back(*detail::handle_access::block_of(doomed));
  detail::vector_clock& users = detail::handle_access::block_of(doomed)->users;
  if (const detail::task_state* task = task_on(stream); task == nullptr)
    users.raise(stream.work_so_far());
  else if (stream.device.driver->traits().asynchronous)
    users.raise(task->work.result->command);
}

} // namespace

struct detail::stream_memory::shared {
  explicit shared(allocator given) noexcept : from(std::move(given)) {}

  allocator from;
  pointer_table<void*> starts; ///< Of the blocks whose aligned part begins further on.
};

detail::stream_memory::stream_memory(allocator from, device_kind needed)
    : shared_(std::make_shared<shared>(std::move(from))) {
  if (const place where = shared_->from.state().device.where; where.kind != needed)
    throw error{errc::not_supported,
                fmt::format("an allocator on a device like {} is needed, but this one is on {}",
                            to_string(place{needed}), to_string(where))};
}

void* detail::stream_memory::native_stream() const noexcept {
  return shared_->from.state_->facts.native;
}

void* detail::stream_memory::allocate(std::size_t bytes, std::size_t alignment) const {
  return or_bad_alloc([&] { return take(bytes, alignment, false); });
}

void* detail::stream_memory::allocate_idle(std::size_t bytes, std::size_t alignment) const {
  if (capture_on(shared_->from.state()) != nullptr)
    throw error{errc::not_supported,
                "inside a capture, memory can be allocated only for the stream that is capturing"};
  return or_bad_alloc([&] { return take(bytes, alignment, true); });
}

void* detail::stream_memory::take(std::size_t bytes, std::size_t alignment, bool idle) const {
  const allocator& from = shared_->from;
  stream_state& stream = from.state();
  const std::size_t size = padded(bytes, alignment);
  if (bytes == 0)
    return nullptr;

  const block& allocated = from.allocate_block(size);
  void* const start = allocated.memory.begin;
  void* const pointer = aligned(start, alignment);
  try {
    if (idle)
      outwait_owners(stream, allocated);
    if (pointer != start)
      shared_->starts.insert(pointer, start);
  } catch (...) {
    from.deallocate(start);
    throw;
  }
  return pointer;
}

void detail::stream_memory::deallocate(void* pointer) const noexcept {
  if (pointer == nullptr)
    return;
  // A library knows nothing of tasks, and launches on whichever stream it was given.
  if (stream_state& stream = *shared_->from.state_; task_on(stream) == nullptr)
    stream.note_host_launches();
  shared_->from.deallocate(shared_->starts.take(pointer).value_or(pointer));
}

/// It does not keep the runtime's state, whose end may call the driver.
struct detail::stream_memory::deferred_free {
  std::weak_ptr<runtime_state> runtime;
  stream_state* stream;
  void* start;

  /// On the reaper's thread. A wait fails during a capture that troupe was not told of.
  void operator()() const {
    device_state& device = stream->device;
    if (const status waited = device.driver->wait_for_device(); !waited) {
      if (device.fail(waited, "waiting for the device").code() != errc::device_lost)
        device.reaper.send(nofail_job(*this), std::chrono::milliseconds{100});
      return;
    }
    device.actor.send(
        free_pointer{.heap = stream->scratch, .pointer = start, .queued = stream->last_work()});
  }
};

void* detail::stream_memory::defer(void* pointer) const noexcept {
  stream_state& stream = *shared_->from.state_;
  void* const start = shared_->starts.take(pointer).value_or(pointer);
  const deferred_free owed{stream.device.runtime.weak_from_this(), &stream, start};
  return nofail([&] { return std::make_unique<deferred_free>(owed); }).release();
}

void detail::stream_memory::deallocate_deferred(void* ticket) noexcept {
  const std::unique_ptr<deferred_free> owed{static_cast<deferred_free*>(ticket)};
  if (const auto alive = owed->runtime.lock())
    owed->stream->device.reaper.send(nofail_job(*owed));
}

struct host_resource::blocks : detail::pointer_table<buffer> {};

host_resource::host_resource(allocator from)
    : from_(std::move(from)), live_(std::make_unique<blocks>()) {
  (void)from_.state();
}

host_resource::~host_resource() {
  live_->for_each([this](const buffer& left) { take_back(*from_.state_, left); });
}

void* host_resource::do_allocate(std::size_t bytes, std::size_t alignment) {
  stream_state& stream = from_.state();
  const std::size_t size = padded(std::max<std::size_t>(bytes, 1), alignment); // Never null.
  buffer made = or_bad_alloc([&] {
    return stream.device.where.on_host() ? allocate_buffer(stream, size)
                                         : detail::handle_access::make_buffer(
                                               *detail::allocate(*stream.device.pinned_heap, size));
  });
  const detail::block& lent = *detail::handle_access::block_of(made);
  void* const pointer = aligned(lent.memory.begin, alignment);
  buffer& kept = live_->insert(pointer, {});
  try {
    stream.device.loans.lend(lent);
  } catch (...) {
    live_->take(pointer);
    throw;
  }
  kept = std::move(made);
  return pointer;
}

void host_resource::do_deallocate(void* pointer, std::size_t, std::size_t) {
  stream_state& stream = *from_.state_;
  if (const std::optional<buffer> doomed = live_->take(pointer))
    return take_back(stream, *doomed);
  stream.device.runtime.log.write(
      log_level::error,
      fmt::format("deallocate on {}: {} is not a live allocation of this host_resource",
                  to_string(stream.device.where), pointer));
}

bool host_resource::do_is_equal(const memory_resource& other) const noexcept {
  return this == &other;
}

} // namespace troupe
