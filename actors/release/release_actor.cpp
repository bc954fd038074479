#include "actors/release/release_actor.hpp"

namespace troupe::detail {

release_actor::release_actor(device_state& device)
    : device_(device), threshold_bytes_(device.runtime.settings.release_threshold.bytes_of(
                           device.driver->traits().memory_bytes)) {}

void release_actor::start() {
  this_thread_role = thread_role::release_actor;
}

void release_actor::receive(release_message&& message) {
  take_dropped();
  // News costs only its own timeline, but a request must see all that has finished.
  if (!std::holds_alternative<blocks_dropped>(message) &&
      !std::holds_alternative<finished_up_to>(message))
    pending_.poll();
  std::visit([this](auto& each) { handle(std::move(each)); }, message);
  subscribe();
}

void release_actor::died(const std::string& cause) {
  device_.lose(cause);
  subscribe();
}

void release_actor::handle(blocks_dropped) {
  release_if_over_threshold();
}

void release_actor::handle(finished_up_to news) {
  subscriptions_.erase({news.command.timeline, news.command.number});
  pending_.poll(news.command.timeline);
  release_if_over_threshold();
}

void release_actor::handle(drain_blocks wanted) {
  release();
  const auto answered = wanted.answer.answered();
  std::vector<command_id> last = pending_.last_commands();
  device_.streams.for_each([&](stream_state& each) {
    last.push_back({&each.timeline, each.last_early_return.get()});
  });
  when_finished(
      std::move(last),
      [&self = device_.release, answer = std::move(wanted.answer)]() mutable {
        self.send(end_drain{std::move(answer)});
      },
      answered);
}

void release_actor::handle(end_drain drained) {
  release();
  if (device_.paging.is_in_use.is_set()) // Pages go back there.
    device_.actor.send(flush{std::move(drained.answer)});
  else
    drained.answer.succeed();
}

void release_actor::handle(allocate_block wanted) {
  pending_.reuse_early(*wanted.heap);
  release();
  device_.actor.send(std::move(wanted));
}

void release_actor::handle(wait_for_memory wanted) {
  if (wanted.request->answer->decided()) {
    device_.account(wanted.kind).waiter_arrived(*wanted.request);
    device_.account(wanted.kind).unblock_shortcut(1);
    return;
  }
  if (wanted.request->heap != nullptr)
    pending_.reuse_early(*wanted.request->heap);
  release();
  device_.actor.send(std::move(wanted));
}

void release_actor::handle(trim_heaps wanted) {
  release();
  device_.actor.send(std::move(wanted));
}

void release_actor::handle(close_memory closing) {
  device_.dropped.close([this](block& dropped) { pending_.add(dropped); });
  release();
  device_.actor.send(std::move(closing));
}

void release_actor::take_dropped() {
  device_.dropped.take([this](block& dropped) { pending_.add(dropped); });
}

void release_actor::release_if_over_threshold() {
  const memory_account& main = device_.main_memory;
  const memory_account& pinned = device_.pinned_memory;
  const bool due = main.has_waiters() || pinned.has_waiters() ||
                   main.pending_bytes() + pinned.pending_bytes() > threshold_bytes_;
  // They are to go together, and the bytes may count blocks that were dropped since the last look.
  if (threshold_bytes_ != 0) {
    take_dropped();
    pending_.poll();
  }
  if (due)
    release();
}

void release_actor::release() {
  const std::vector<block*> ready = pending_.take_ready();
  if (ready.empty())
    return;

  if (const auto& announce = device_.runtime.settings.before_release) {
    std::size_t bytes = 0;
    for (const block* each : ready)
      bytes += each->memory.size();
    device_.runtime.log.guard("before_release", [&] { announce(device_.where, bytes); });
  }

  for (block* each : ready) {
    memory_account& account = device_.account(each->owner->kind);
    shared_heap& heap = shared_heap::of(*each);
    device_.runtime.record(
        event::pending_changed{&heap, -static_cast<std::ptrdiff_t>(each->memory.size())});
    account.block_returning(each->memory.size());
    heap.hand_back(*each);
    account.block_returned();
  }
}

void release_actor::subscribe() {
  for (const command_id next : pending_.take_new_heads()) {
    if (nofail([&] { return subscriptions_.emplace(next.timeline, next.number).second; }))
      next.timeline->finished.when(
          next.number, [&self = device_.release, next] { self.send(finished_up_to{next}); });
  }
}

} // namespace troupe::detail
