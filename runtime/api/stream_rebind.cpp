// Leaving a native stream: dropping a handle, close and rebind.

#include "troupe/stream.hpp"

#include "runtime/core/completion.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/fast_memory/fast_memory.hpp"
#include "runtime/commands/submission.hpp"
#include "runtime/commands/inline_task.hpp"

#include <algorithm>

namespace troupe {
namespace {

using detail::fast_memory;
using detail::handles;

/// A stream's equipment on its way to another. The old stream stays open until nothing is bound to
/// it any more.
struct removal {
  explicit removal(stream old) : from(std::move(old)) {}
  removal(const removal&) = delete;
  removal& operator=(const removal&) = delete;

  ~removal() {
    detail::device_state& device = handles::state_of(from).device;
    device.reaper.send(detail::job{[left = std::move(goods), old = from]() mutable { //
      left.destroy();
    }});
  }

  void load(task& last) {
    detail::task_state& state = handles::state_of(last);
    goods = std::exchange(state.lent, {});
    state.stream.publish(state.lent);
    if (fast_memory* fast = fast_goods())
      fast->leave();
    not_yet_loaded.reset();
  }

  /// Leaves behind what the new stream has already, what cannot be bound to it, and whatever was
  /// built on those.
  void unload(task& first) {
    detail::task_state& state = handles::state_of(first);
    detail::equipment& own = state.lent;
    if (!own.workspace)
      own.workspace = std::move(goods.workspace);
    if (fast_memory* fast = fast_goods())
      first.resource<fast_memory>().inherit(*fast);

    const auto left_behind = [&](const std::type_info* type) {
      return goods.find(*type) != nullptr;
    };
    for (detail::resource& each : goods.resources) {
      if (own.find(*each.kind.type) != nullptr || std::ranges::any_of(each.built_on, left_behind))
        continue;
      state.stream.device.runtime.log.guard("binding a resource to its new stream", [&] {
        each.kind.bind(each.object.get(), first.native_stream());
        own.resources.push_back(std::move(each));
      });
    }
    state.stream.publish(own);
  }

  [[nodiscard]] fast_memory* fast_goods() const noexcept {
    return static_cast<fast_memory*>(goods.find(typeid(fast_memory)));
  }

  stream from;
  std::shared_ptr<void> not_yet_loaded = handles::state_of(from).fast.announce_change();
  detail::equipment goods;
};

void move_equipment(const stream& from, const stream& to) {
  auto van = std::make_shared<removal>(from);
  const mark loaded =
      detail::submit(handles::state_of(from), [van](task& last) { van->load(last); }, {},
                     {.past_backlog = true, .task = {.name = "rebind"}});
  detail::submit(handles::state_of(to), [van = std::move(van)](task& first) { van->unload(first); },
                 {},
                 {.earlier = handles::outcome_of(loaded)->command,
                  .past_backlog = true,
                  .task = {.name = "rebind"}});
}

/// Whether the stream's actor would issue a fence without waiting for anything but the driver.
bool is_idle(detail::stream_state& stream) noexcept {
  const detail::timeline& line = stream.line;
  if (stream.device.driver->traits().events == detail::event_reach::no_events ||
      !line.issued.reached(stream.last_work) ||
      line.submitted() + 1 >= line.finished.value() + detail::event_ring::capacity)
    return false;
  try {
    const detail::presence here{stream.device};
    return !stream.device.driver->is_capturing(stream.facts.native);
  } catch (const error&) {
    return false;
  }
}

} // namespace

void detail::let_go_of(stream_state& stream) noexcept {
  if (stream.device.runtime.is_inherited())
    return;
  const bool waits =
      !stream.owned && stream.handle_count() == 1 && !must_not_wait() && is_idle(stream);
  const std::uint64_t last = stream.release();
  if (waits && stream.line.issued.reached(std::min(stream.last_work.load(), last)))
    await(stream.line.issued, last);
}

future<void> stream::close() {
  detail::stream_state& own = state();
  auto made = own.device.runtime.make_promise<void>();
  own.let_go.when(own.generation(),
                  [answer = std::move(made.first)]() mutable { answer.succeed(); });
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
    move_equipment(*this, next);
  return std::exchange(*this, std::move(next)).close();
}

} // namespace troupe
