#include "actors/release/release_actor.hpp"

namespace troupe::detail {
namespace {

thread_local bool release_thread = false;

} // namespace

release_actor::release_actor(device_state& device)
    : device_(device), threshold_bytes_(device.runtime.settings.release_threshold.bytes_of(
                           device.driver->traits().memory_bytes)) {}

void release_actor::start() {
  release_thread = true;
}

bool release_actor::is_this_thread() noexcept {
  return release_thread;
}

void release_actor::receive(release_message&& message) {
  device_.dropped.take([this](block& dropped) { pending_.add(dropped); });
  pending_.poll();
  std::visit([this](auto& each) { handle(std::move(each)); }, message);
  subscribe();
}

void release_actor::handle(blocks_dropped) {
  release_if_over_threshold();
}

void release_actor::handle(finished_up_to news) {
  subscriptions_.erase({news.command.line, news.command.number});
  release_if_over_threshold();
}

void release_actor::handle(drain_blocks wanted) {
  release();
  when_finished(pending_.last_commands(),
                [&self = device_.release, answer = std::move(wanted.answer)]() mutable {
                  self.send(end_drain{std::move(answer)});
                });
}

void release_actor::handle(end_drain drained) {
  release();
  drained.answer.succeed();
}

void release_actor::handle(allocate_block wanted) {
  pending_.settle_early(*wanted.heap);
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

void release_actor::release_if_over_threshold() {
  if (device_.main_memory.pending_bytes + device_.pinned_memory.pending_bytes > threshold_bytes_)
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
    memory_account& account = device_.account(each->home->kind);
    const std::size_t bytes = each->memory.size();
    // Returned before it is uncounted: whoever sees nothing pending goes straight to the heaps.
    each->home->returns.push(*each);
    account.pending_bytes -= bytes;
    --account.pending_blocks;
  }
}

void release_actor::subscribe() {
  for (const stamp next : pending_.next_commands()) {
    if (subscriptions_.emplace(next.line, next.number).second)
      next.line->finished.when(
          next.number, [&self = device_.release, next] { self.send(finished_up_to{next}); });
  }
}

} // namespace troupe::detail
