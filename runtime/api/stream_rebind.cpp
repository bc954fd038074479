// Leaving a native stream: close and rebind.

#include "troupe/stream.hpp"

#include "runtime/commands/submission.hpp"
#include "runtime/core/completion.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/fast_memory/fast_memory.hpp"
#include "runtime/graphs/capture.hpp"

#include <algorithm>

namespace troupe {
namespace {

using detail::fast_memory;
using detail::handle_access;

/// A stream's resources on their way to another. The old stream stays open until nothing is bound
/// to it any more.
struct resource_move {
  explicit resource_move(stream old) : from(std::move(old)) {}
  resource_move(const resource_move&) = delete;
  resource_move& operator=(const resource_move&) = delete;

  ~resource_move() {
    detail::device_state& device = handle_access::state_of(from).device;
    device.reaper.send(detail::nofail_job([left = std::move(resources), old = from]() mutable { //
      left.destroy();
    }));
  }

  void load(task& last) {
    detail::task_state& state = handle_access::state_of(last);
    resources = std::exchange(state.resources, {});
    state.stream.publish(state.resources);
    if (fast_memory* fast = moved_fast_memory())
      fast->leave();
    not_yet_loaded.reset();
  }

  /// Leaves behind what the new stream has already, what cannot be bound to it, and whatever was
  /// built on those.
  void unload(task& first) {
    detail::task_state& state = handle_access::state_of(first);
    detail::stream_resources& own = state.resources;
    if (!own.workspace)
      own.workspace = std::move(resources.workspace);
    if (fast_memory* fast = moved_fast_memory())
      first.resource<fast_memory>().inherit(*fast);

    const auto left_behind = [&](const std::type_info* type) {
      return resources.find(*type) != nullptr;
    };
    for (detail::resource& each : resources.objects) {
      if (own.find(*each.kind.type) != nullptr || std::ranges::any_of(each.built_on, left_behind))
        continue;
      state.stream.device.runtime.log.guard("binding a resource to its new stream", [&] {
        each.kind.bind(each.object.get(), first.native_stream());
        own.objects.push_back(std::move(each));
      });
    }
    state.stream.publish(own);
  }

  [[nodiscard]] fast_memory* moved_fast_memory() const noexcept {
    return static_cast<fast_memory*>(resources.find(typeid(fast_memory)));
  }

  stream from;
  std::shared_ptr<void> not_yet_loaded = handle_access::state_of(from).fast.announce_change();
  detail::stream_resources resources;
};

void move_resources(const stream& from, const stream& to) {
  auto move = std::make_shared<resource_move>(from);
  const mark loaded =
      detail::submit(handle_access::state_of(from), [move](task& last) { move->load(last); }, {},
                     {.past_backlog = true, .task = {.name = "rebind"}});
  detail::submit(handle_access::state_of(to),
                 [move = std::move(move)](task& first) { move->unload(first); }, {},
                 {.earlier = handle_access::outcome_of(loaded)->command,
                  .past_backlog = true,
                  .task = {.name = "rebind"}});
}

} // namespace

future<void> stream::close() {
  detail::stream_state& own = state();
  auto made = own.device.runtime.make_promise<void>();
  const auto answered = made.first.answered();
  own.released.when(
      own.generation(), [answer = std::move(made.first)]() mutable { answer.succeed(); }, answered);
  state_.reset();
  return std::move(made.second);
}

future<void> stream::rebind(void* native) {
  stream next = device().adopt_stream(native);
  if (next == *this)
    return after(state().device.runtime, {}, nullptr);
  if (capture_on(state()) != nullptr || capture_on(next.state()) != nullptr)
    throw error{errc::not_supported, "cannot rebind to or from a stream inside its capture"};
  if (state_.use_count() == 1 && state_->handle_count() == 1)
    move_resources(*this, next);
  return std::exchange(*this, std::move(next)).close();
}

} // namespace troupe
