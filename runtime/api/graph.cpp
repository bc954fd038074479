// Graph pools, both kinds of capture, and replay.

#include "troupe/graph.hpp"

#include "actors/shared/driver_retry.hpp"
#include "runtime/commands/inline_task.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"

namespace troupe {
namespace {

using detail::command_id;
using detail::graph_pool_state;
using detail::graph_state;
using detail::handle_access;
using detail::stream_state;

/// Replays that were submitted one after the other are ordered already. Two that raced are put in
/// the order in which they get here, which cannot deadlock since both are past their other waits.
void follow_last_replay(graph_pool_state& pool, detail::task_state& replay) {
  const command_id own = replay.work.result->command;
  const std::unique_ptr<command_id> last =
      pool.last_replay.exchange(std::make_unique<command_id>(own));
  if (last == nullptr || last->timeline == own.timeline)
    return;
  await(last->timeline->issued, last->number);
  if (!last->timeline->events.order_after(*replay.stream.device.driver, replay.stream.facts.native,
                                          last->number))
    await(last->timeline->finished, last->number);
}

} // namespace

graph_pool device::make_graph_pool() const {
  detail::device_state& own = state();
  if (own.driver->graphs() == nullptr)
    throw error{errc::not_supported, to_string(own.where) + " has no graphs"};
  const auto close = [owner = state_](graph_pool_state* pool) {
    when_finished(last_uses(pool->whole),
                  [&actor = owner->actor, pool] { actor.send(detail::close_graph_pool{pool}); });
  };
  return handle_access::make_graph_pool(
      {detail::ask_and_wait<detail::open_graph_pool>(own.actor), close});
}

future<graph> stream::enqueue_capture(const graph_pool& pool, detail::task_body body,
                                      std::span<const access> accesses) const {
  auto made = std::make_shared<graph_state>(*this, pool, accesses);
  if (!state().facts.can_capture)
    throw error{
        errc::not_supported,
        "cannot capture on a stream that synchronises with the legacy default stream, since "
        "any use of that would spoil the capture; make it non-blocking"};

  auto [answer, captured] = state().device.runtime.make_promise<graph>();
  auto record_body = [made, body = std::move(body)](task& own) mutable {
    detail::open_capture{handle_access::state_of(own), *made}.capture(body);
    made->closures.push_back(std::move(body));
  };
  const mark done = detail::submit(state(), std::move(record_body), accesses,
                                   {.captures = true, .task = {.name = "capture"}});

  const auto& result = handle_access::outcome_of(done);
  detail::when_finished({result->command},
                        [result, made = std::move(made), answer = std::move(answer)]() mutable {
                          const error* why = result->failure.get();
                          if (why == nullptr)
                            return answer.succeed(handle_access::make_graph(std::move(made)));
                          note_read(*result);
                          made.reset();
                          answer.fail(*why);
                        });
  return std::move(captured);
}

mark stream::launch(const graph& replayed) const {
  const auto& kept = handle_access::state_of(replayed);
  const graph_state& captured = replayable_on(state(), kept.get());
  if (!captured.launchable)
    throw error{errc::invalid_argument,
                "the host captured this graph, and so launches it too; call record first"};

  const auto replay = [kept](task& own) {
    detail::task_state& state = handle_access::state_of(own);
    detail::device_state& device = state.stream.device;
    follow_last_replay(*kept->pool, state);
    for (detail::native_graph piece : kept->pieces) {
      const detail::status queued = retry_status(device, [&] {
        return device.driver->graphs()->launch_graph(own.native_stream(), piece);
      });
      if (!queued)
        throw device.fail(queued, "launching a graph");
    }
  };
  return detail::submit(state(), replay, captured.accesses,
                        {.writes = captured.pool.get(), .task = {.name = "graph"}});
}

struct capture_scope::state {
  state(const stream& on, const graph_pool& pool, std::span<const access> accesses)
      : made(std::make_shared<graph_state>(on, pool, accesses)),
        own(handle_access::state_of(on), accesses, {.captures = true, .task = {.name = "capture"}}),
        capture(own.state(), *made) {
    own.state().stream.note_host_launches();
  }

  std::shared_ptr<graph_state> made;
  detail::inline_task own;
  detail::open_capture capture;
};

capture_scope::capture_scope(const stream& on, const graph_pool& pool,
                             std::span<const access> accesses)
    : state_(std::make_unique<state>(on, pool, accesses)) {}

capture_scope::~capture_scope() = default;

graph capture_scope::end() {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the capture_scope has ended already"};
  if (detail::running_task != &state_->own.state())
    throw error{errc::invalid_argument, "a capture_scope must end on the thread that opened it"};
  stream_state& on = state_->own.state().stream;
  if (on.device.driver->is_capturing(on.facts.native))
    throw error{errc::invalid_argument, "end the stream's capture before its capture_scope"};

  const std::shared_ptr<graph_state> made = state_->made;
  state_.reset();

  // Even if the host forgets to record a launch on this stream, the memory lasts for it.
  made->pool->whole.host_uses.declare(on.timeline, detail::host_use::holds);
  for (const access& each : made->accesses)
    handle_access::block_of(each).host_uses.declare(on.timeline, detail::host_use::holds);
  return handle_access::make_graph(made);
}

} // namespace troupe
