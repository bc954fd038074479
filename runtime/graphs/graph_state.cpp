#include "runtime/graphs/graph_state.hpp"

#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"

namespace troupe::detail {

buffer share(block& owned) noexcept {
  owned.graphs.add();
  return handle_access::make_buffer(owned);
}

graph_state::graph_state(stream on, const graph_pool& into, std::span<const access> declared)
    : origin(std::move(on)),
      pool(handle_access::state_of(into ? into : origin.device().make_graph_pool())) {
  const device_state& device = handle_access::state_of(origin).device;
  if (&pool->whole.owner->device != &device)
    throw error{errc::invalid_argument, "cannot capture on " + to_string(device.where) +
                                            ": the pool belongs to another device or runtime"};
  for (const access& each : declared)
    add(each);
}

graph_state::~graph_state() {
  for (native_graph piece : pieces)
    handle_access::state_of(origin).device.reaper.send(drop_graph{piece});
}

void graph_state::add(const access& repeated) {
  block& touched = handle_access::block_of(repeated);
  check_reach(handle_access::state_of(origin), touched);
  const std::pair key{&touched, repeated.mode() == access_mode::use};
  const auto [entry, is_new] = nofail([&] { return declared_.emplace(key, accesses.size()); });
  if (is_new) {
    nofail([&] { shares.push_back(share(touched)); }); // The end of a capture comes here too.
    nofail([&] { accesses.push_back(repeated); });
  } else if (accesses[entry->second].mode() == access_mode::read && writes(repeated.mode())) {
    // What a replay overwrites and then reads is not one of its inputs, but this one is.
    accesses[entry->second] = write(shares[entry->second]);
  }
}

const graph_state& replayable_on(const stream_state& stream, const graph_state* graph) {
  if (graph == nullptr)
    throw error{errc::invalid_argument, "the graph handle is empty"};
  if (&handle_access::state_of(graph->origin).device != &stream.device)
    throw error{errc::invalid_argument, "cannot replay a graph on " +
                                            to_string(stream.device.where) +
                                            ": it belongs to another device or runtime"};
  return *graph;
}

} // namespace troupe::detail
