// The calls that queue work and wait for it.

#include "tests/sim/call.hpp"
#include "tests/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {
namespace {

/// Vendors keep the handles up to this one for streams that exist without being created.
constexpr address last_implicit_stream = 2;

/// Reports the first of `touches` that is out of reach, if any is.
bool can_reach(world& state, const user& who, const std::vector<access>& touches,
               std::optional<int> reach) {
  for (const access& touch : touches) {
    if (const auto obstacle = state.memory.obstacle(touch.bytes, reach)) {
      state.violations.push_back(
          fmt::format("{} {}, but {}", to_string(who), to_string(touch), *obstacle));
      return false;
    }
  }
  return true;
}

/// Reports the first of `touches` that races with earlier work, if any does.
void check_order(world& state, const user& who, const std::vector<access>& touches,
                 const vector_clock& after) {
  for (const access& touch : touches) {
    if (const auto earlier = state.hazards.conflict(touch, after)) {
      state.violations.push_back(fmt::format("{} {}, but is not ordered after {}", to_string(who),
                                             to_string(touch), *earlier));
      return;
    }
  }
}

} // namespace

void* call::create_stream() {
  const int device = working_device();
  void* handle = machine_.next_handle();
  world_.streams[handle] = {machine_.scheduler.add_stream(), device};
  return handle;
}

void call::destroy_stream(void* stream) {
  give_back([&] { live_stream(stream).destroyed = true; });
}

void call::synchronize_stream(void* stream) {
  const stream_state& state = working_stream(stream);
  await(work_so_far(state));
  fail_if_lost(state.device);
}

void call::synchronize_device() {
  const int device = working_device();
  await_device(device);
  fail_if_lost(device);
}

void call::copy(void* stream, address to, range from) {
  stream_state& state = working_stream(stream);
  const range target = bytes_at(to, from.size());
  if (target.overlaps(from))
    refuse(fmt::format("{} overlap their source at {:#x}", to_string(target), from.begin));
  enqueue(state, {{access::reads, from}, {access::writes, target}}, std::nullopt,
          [=](contents& bytes) { bytes.copy(to, from); });
}

void call::fill(void* stream, range to, unsigned char byte) {
  launch(stream, {{access::writes, to}}, [=](contents& bytes) { bytes.fill(to, byte); });
}

void call::launch(void* stream, std::vector<access> touches, kernel body) {
  stream_state& state = working_stream(stream);
  if (state.device != current_device())
    refuse(fmt::format("stream {} is on device {}, but device {} is current", state.number,
                       state.device, current_device()),
           reason::invalid_handle);
  enqueue(state, std::move(touches), state.device, std::move(body));
}

void call::launch_on_host(void* stream, std::function<void()> body) {
  machine_.scheduler.push(working_stream(stream).number,
                          {.work = std::move(body), .on_host = true});
}

stream_state& call::live_stream(void* handle) {
  if (address_of(handle) <= last_implicit_stream)
    refuse("the null, legacy and per-thread streams must not be used", reason::invalid_handle);
  const auto found = world_.streams.find(handle);
  if (found == world_.streams.end() || found->second.destroyed)
    refuse("the stream is destroyed or was never created", reason::invalid_handle);
  return found->second;
}

stream_state& call::working_stream(void* handle) {
  working_device();
  stream_state& stream = live_stream(handle);
  fail_if_lost(stream.device);
  return stream;
}

void call::enqueue(stream_state& stream, std::vector<access> touches, std::optional<int> reach,
                   kernel body) {
  std::erase_if(touches, [](const access& touch) { return touch.bytes.empty(); });
  const user who{function_, {stream.number, machine_.scheduler.tail(stream.number).count + 1}};
  if (!can_reach(world_, who, touches, reach))
    return;

  stream.clock.advance(who.finish);
  check_order(world_, who, touches, stream.clock);
  for (const access& touch : touches)
    world_.hazards.note(touch, who);

  // Checked again when it runs, because the memory may have gone in the meantime.
  auto work = [&state = world_, who, reach, touches = std::move(touches), body = std::move(body)] {
    if (can_reach(state, who, touches, reach))
      body(state.contents);
  };
  machine_.scheduler.push(stream.number, {.work = std::move(work)});
}

snapshot call::work_so_far(const stream_state& stream) const {
  return {machine_.scheduler.tail(stream.number), stream.clock};
}

void call::await(const snapshot& work) {
  machine_.scheduler.await(lock_, work.finish);
  world_.hazards.observe(work.clock);
}

void call::await_device(int device) {
  // Gathered first, since work that is queued during the wait is not waited for.
  std::vector<snapshot> queued;
  for (const auto& [handle, stream] : world_.streams)
    if (stream.device == device)
      queued.push_back(work_so_far(stream));
  for (const snapshot& work : queued)
    await(work);
}

} // namespace troupe::sim
