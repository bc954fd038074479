// The calls that queue work, and the checks on the memory that it touches.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {
namespace {

/// Reports the first thing that `next` touches out of its reach, if there is any.
bool can_reach(world& state, const user& who, const work& next) {
  for (const access& touch : next.touches) {
    if (const auto obstacle = state.memory.obstacle(touch.bytes, next.by)) {
      state.violations.push_back(
          fmt::format("{} {}, but {}", to_string(who), to_string(touch), *obstacle));
      return false;
    }
  }
  return true;
}

/// Enters `next` in `history`, and reports its first race with earlier work, if there is any.
void check_order(world& state, hazards& history, const user& who, const work& next,
                 const vector_clock& after) {
  for (const access& touch : next.touches) {
    if (const auto earlier = history.conflict(touch, after)) {
      state.violations.push_back(fmt::format("{} {}, but is not ordered after {}", to_string(who),
                                             to_string(touch), *earlier));
      break;
    }
  }
  for (const access& touch : next.touches)
    history.note(touch, who);
}

/// All of a small piece of host memory, and evenly spaced bytes of a large one.
std::string sample(range where) {
  constexpr std::size_t most = 256;
  const std::size_t step = (where.size() + most - 1) / most;
  std::string bytes;
  for (address at = where.begin; at < where.end; at += step)
    bytes += *static_cast<const char*>(pointer_to(at));
  return bytes;
}

} // namespace

void call::copy(void* stream, address to, range from) {
  stream_state& state = open_stream(stream);
  work next = make_copy({engine::copy, state.device}, to, from);
  const auto pageable = [&](address at) { return world_.memory.pageable(at, state.device); };
  const bool blocks = !from.empty() && (pageable(to) || pageable(from.begin) ||
                                        (!on_device(to) && !on_device(from.begin)));
  if (blocks) {
    forbid_capture(state, "a copy that blocks the host");
    unsafe_in_capture();
  } else if (!state.capture && !from.empty() && !on_device(from.begin)) {
    watch_source(next, from);
  }
  if (!submit(state, std::move(next)) || !blocks)
    return;

  // A driver does not promise this wait, so it orders nothing. It is done with pageable memory.
  machine_.scheduler.await(lock_, machine_.scheduler.tail(state.number));
  for (const range side : {from, bytes_at(to, from.size())})
    if (pageable(side.begin))
      world_.hazards.forget(side);
  fail_if_lost(state.device);
}

void call::copy_between(void* stream, address to, int to_device, range from, int from_device) {
  stream_state& state = open_stream(stream);
  forbid_capture(state, "a peer copy");
  bool direct = true;
  for (const auto& [side, device] :
       {std::pair{from, from_device}, std::pair{bytes_at(to, from.size()), to_device}}) {
    check_device(device);
    fail_if_lost(device);
    if (!side.empty() && world_.memory.owner(side.begin) != device)
      refuse(fmt::format("{} are not on device {}", to_string(side), device));
    direct = direct && !world_.memory.obstacle(side, {engine::kernel, state.device});
  }
  if (submit(state, make_copy({engine::peer_copy, state.device}, to, from)) && !from.empty() &&
      to_device != from_device)
    ++(direct ? world_.peer_copies.direct : world_.peer_copies.staged);
}

void call::copy_at_once(address to, range from) {
  const work copying = make_copy({engine::copy, working_device()}, to, from);
  for (const access& touch : copying.touches) {
    if (const auto obstacle = world_.memory.obstacle(touch.bytes, copying.by))
      refuse(fmt::format("it {}, but {}", to_string(touch), *obstacle));
    if (const auto earlier = world_.hazards.conflict(touch, {}))
      report(fmt::format("it {}, but nobody has waited for {}", to_string(touch), *earlier));
  }
  copying.body(world_.contents);
}

void call::fill(void* stream, range to, unsigned char byte) {
  launch(stream, {{access::writes, to}}, [=](contents& bytes) { bytes.fill(to, byte); });
}

void call::launch(void* stream, std::vector<access> touches, kernel body, engine::kind_type reach) {
  stream_state& state = launch_stream(stream);
  submit(state, {{reach, state.device}, std::move(touches), std::move(body)});
}

void call::launch_on_host(void* stream, std::function<void()> body) {
  submit(launch_stream(stream), {.on_host = std::move(body)});
}

void call::launch_graph(void* executable, void* stream) {
  stream_state& state = launch_stream(stream);
  forbid_capture(state, "launching a graph");
  graph_state& graph = live_graph(executable, true);
  if (graph.device != state.device)
    refuse(fmt::format("the graph is on device {}, but stream {} is on device {}", graph.device,
                       state.number, state.device));
  for (const work& node : graph.nodes) {
    if (!can_reach(world_, {function_, {state.number}}, node))
      return;
    if (node.given_up)
      report(to_string(*node.given_up) + " have been unmapped since the graph was captured");
    if (node.library_handle != nullptr && !world_.libraries.contains(node.library_handle))
      report("the graph was captured with a library handle that is now destroyed");
    if (node.external_event != nullptr && live_event(node.external_event).capture)
      refuse("the graph waits for an event that was recorded in a capture", reason::captured_event);
  }

  if (graph.last_launch)
    follow(state, *graph.last_launch);
  machine_.scheduler.push(state.number, {}); // Even an empty graph takes a turn.
  // One order of the branches is enough, since the capture has reported any race between them.
  for (const work& node : graph.nodes)
    enqueue(state, node);
  graph.last_launch = work_so_far(state);
}

work call::make_copy(engine by, address to, range from) {
  const range target = bytes_at(to, from.size());
  if (target.overlaps(from))
    refuse(fmt::format("{} overlap their source at {:#x}", to_string(target), from.begin));
  return {by, {{access::reads, from}, {access::writes, target}}, [=](contents& bytes) {
            bytes.copy(to, from);
          }};
}

void call::watch_source(work& copying, range from) {
  // The host is to blame for a change only if no queued work can have made it.
  const auto written_by_device = [&state = world_, from] {
    return state.hazards.conflict({access::reads, from}, {}).has_value();
  };
  std::erase_if(world_.host_functions, [&](tick end) { return machine_.scheduler.reached(end); });
  if (!world_.host_functions.empty() || written_by_device() ||
      world_.memory.obstacle(from, copying.by))
    return;
  copying.body = [=, &state = world_, function = function_, before = sample(from),
                  body = std::move(copying.body)](contents& bytes) {
    if (!written_by_device() && sample(from) != before)
      state.violations.push_back(fmt::format("{}: the host changed {} before they were copied",
                                             function, to_string(from)));
    body(bytes);
  };
}

bool call::submit(stream_state& stream, work next) {
  std::erase_if(next.touches, [](const access& touch) { return touch.bytes.empty(); });
  if (!can_reach(world_, {function_, {stream.number}}, next))
    return false;
  if (stream.capture) {
    const user who{function_, stream.step_in_capture()};
    check_order(world_, stream.capture->hazards, who, next, stream.captured);
    stream.capture->nodes.push_back(std::move(next));
  } else {
    enqueue(stream, std::move(next));
  }
  return true;
}

void call::enqueue(stream_state& stream, work next) {
  if (next.external_event != nullptr) {
    if (const auto earlier = recorded_work(live_event(next.external_event)))
      follow(stream, *earlier);
    return;
  }
  const user who{function_, {stream.number, machine_.scheduler.tail(stream.number).count + 1}};
  if (next.on_host) {
    world_.host_functions.push_back(who.finish);
    machine_.scheduler.push(stream.number, {.work = std::move(next.on_host), .on_host = true});
    return;
  }
  stream.clock.advance(who.finish);
  check_order(world_, world_.hazards, who, next, stream.clock);

  // Checked again when it runs, because the memory may have gone in the meantime.
  auto run = [&the = machine_, who, next = std::move(next)] {
    if (can_reach(*the.world, who, next))
      next.body(the.world->contents);
    else
      the.lose(next.by.device, illegal_address);
  };
  machine_.scheduler.push(stream.number, {.work = std::move(run)});
}

} // namespace troupe::sim
