#include "runtime/interop/pointer_device.hpp"

#include "runtime/handles.hpp"
#include "runtime/turn.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

/// One wait is enough, unless other threads take the memory that it freed.
constexpr int most_waits = 100;

/// CUDA's other name for the null stream, which unlike null can be a key.
const void* const legacy_stream = reinterpret_cast<void*>(1); // NOLINT(performance-no-int-to-ptr)

const void* key_of(const void* native) noexcept {
  return native != nullptr ? native : legacy_stream;
}

} // namespace

pointer_device::pointer_device(device opened) : device_(std::move(opened)) {}

void* pointer_device::allocate(std::size_t bytes, void* native) {
  if (bytes == 0)
    return nullptr;
  if (native != nullptr) // The legacy stream cannot be captured.
    refuse_capture(native, "allocate");
  const stream& on = adopted(native);

  for (int waits = 0;; ++waits) {
    try {
      buffer made = on.allocate(bytes);
      void* const pointer = handles::block_of(made)->memory.begin;
      live_.insert(pointer, std::move(made));
      return pointer;
    } catch (const error& why) {
      if (why.code() != errc::would_block)
        throw;
      if (waits == most_waits)
        throw error{errc::out_of_memory, why.what()};
    }
    outwait_work("wait for memory");
    if (waits != 0) // It completes once the reaper has freed the segments that are on their way.
      device_.trim().get();
  }
}

// Unlike `stream::record`, this orders nothing, so it never has to wait for the stream's actor.
void pointer_device::keep_for(const buffer& used, void* native) {
  stream_state& user = handles::state_of(adopted(native));
  if (user.device.driver->traits().asynchronous)
    handles::block_of(used)->direct.declare(user.line, direct_use::reads);
}

bool pointer_device::knows(void* native) noexcept {
  return streams_.find(key_of(native)) != nullptr;
}

void pointer_device::forget(void* native) {
  if (key_of(native) == legacy_stream) // Nobody can destroy it, and any record may name it.
    return;
  future<void> closed;
  while (std::optional<stream> known = streams_.take(native)) // Two threads may each have added it.
    closed = known->close();
  if (closed.valid())
    closed.get();
}

std::size_t pointer_device::trim() {
  outwait_work("trim");
  return device_.trim().get();
}

const stream& pointer_device::adopted(void* native) {
  if (const stream* known = streams_.find(key_of(native)))
    return *known;
  const bool is_cpus_own = native == nullptr && device_.place().on_host();
  return streams_.insert(key_of(native),
                         is_cpus_own ? device_.default_stream() : device_.adopt_stream(native));
}

// A graph would go on using the memory after it was freed, and a wait could be for this thread.
void pointer_device::refuse_capture(void* native, const char* doing) const {
  device_state& own = handles::state_of(device_);
  if (!own.driver->traits().graphs)
    return;
  const presence here{own};
  if (own.driver->is_capturing(native))
    throw error{
        errc::not_supported,
        fmt::format("cannot {} on {} while a stream is capturing: troupe's C interface does "
                    "not support graphs",
                    doing, to_string(own.where))};
}

void pointer_device::outwait_work(const char* doing) const {
  handles::state_of(device_).streams.for_each([&](stream_state& each) {
    if (each.retain(each.generation())) // The handle keeps its owner from destroying it meanwhile.
      refuse_capture(handles::make_stream(each).native(), doing);
  });
  device_.sync().get();
  device_.drain().get();
}

} // namespace troupe::detail
