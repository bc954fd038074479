#include "tests/doubles/sim/scheduler.hpp"

#include <thread>
#include <utility>
#include <vector>

namespace troupe::sim {
namespace {

thread_local bool runs_host_function = false;

} // namespace

void scheduler::restart(lock& held, std::uint64_t seed, bool serial_host_functions) {
  paused_ = true;
  changed_.wait(held, [this] { return host_functions_ == 0; });
  queues_.clear();
  busy_.clear();
  random_.seed(seed);
  serial_host_functions_ = serial_host_functions;
  paused_ = false;
}

std::size_t scheduler::add_stream() {
  if (!std::exchange(started_, true))
    std::thread{[this] { run(); }}.detach();
  queues_.emplace_back();
  return queues_.size() - 1;
}

void scheduler::push(std::size_t stream, operation next) {
  queues_[stream].waiting.push_back(std::move(next));
  ++queues_[stream].pushed;
  busy_.insert(stream);
  changed_.notify_all();
}

bool scheduler::reached(tick moment) const {
  return queues_[moment.stream].finished >= moment.count;
}

void scheduler::await(lock& held, tick moment) {
  queue& stream = queues_[moment.stream];
  while (!reached(moment)) {
    stream.wake_at = std::min(stream.wake_at, moment.count);
    stream.progress.wait(held);
  }
}

void scheduler::abandon(std::size_t stream) {
  queues_[stream].waiting.clear();
  busy_.erase(stream);
  reach(tail(stream));
}

void scheduler::set_held(std::size_t stream, bool held) {
  queues_[stream].held = held;
  changed_.notify_all();
}

void scheduler::set_paused(bool paused) {
  paused_ = paused;
  changed_.notify_all();
}

bool scheduler::in_host_function() {
  return runs_host_function;
}

void scheduler::run() {
  for (;;) {
    // Taken anew for each operation, so that calls can slip in between two.
    lock held{mutex_};
    if (const auto stream = pick())
      start_head(*stream);
    else
      changed_.wait(held);
  }
}

bool scheduler::ready(const queue& stream) const {
  const bool in_the_middle = stream.finished + stream.waiting.size() < stream.pushed;
  const operation& head = stream.waiting.front();
  if (head.on_host && serial_host_functions_ && host_functions_ > 0)
    return false;
  return !paused_ && !stream.held && !in_the_middle && (!head.after || reached(*head.after));
}

std::optional<std::size_t> scheduler::pick() {
  std::vector<std::size_t> candidates;
  for (const std::size_t stream : busy_)
    if (ready(queues_[stream]))
      candidates.push_back(stream);
  if (candidates.empty())
    return std::nullopt;
  return candidates[random_() % candidates.size()];
}

void scheduler::start_head(std::size_t stream) {
  queue& source = queues_[stream];
  const tick finish{stream, source.finished + 1};
  operation head = std::move(source.waiting.front());
  source.waiting.pop_front();
  if (source.waiting.empty())
    busy_.erase(stream);

  if (head.on_host) {
    ++host_functions_;
    std::thread{&scheduler::run_on_host, this, std::move(head.work), finish}.detach();
    return;
  }
  if (head.work)
    head.work();
  reach(finish);
}

void scheduler::run_on_host(const std::function<void()>& work, tick finish) {
  runs_host_function = true;
  work();
  const lock held{mutex_};
  --host_functions_;
  reach(finish);
}

void scheduler::reach(tick moment) {
  // A host function may return long after its stream was abandoned.
  queue& stream = queues_[moment.stream];
  stream.finished = std::max(stream.finished, moment.count);
  if (stream.finished >= stream.wake_at) {
    stream.wake_at = UINT64_MAX;
    stream.progress.notify_all();
  }
  changed_.notify_all();
}

} // namespace troupe::sim
