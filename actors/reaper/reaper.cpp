#include "actors/reaper/reaper.hpp"

#include <cassert>

namespace troupe::detail {

reaper::~reaper() {
  for (native_graph graph : graphs_)
    destroy(graph);
  for (void* address : fast_segments_)
    free_segment(address);
}

void reaper::receive(reaper_message&& message) {
  std::visit([this](auto& each) { handle(std::move(each)); }, message);
  run_jobs();
}

void reaper::died(const std::string& cause) {
  device_.lose_with_actor(cause);
  if (!jobs_.empty() && !jobs_.front().call)
    jobs_.front().call = [] {};
  device_.reaper.send(job{[] {}}); // To go on with the rest, under supervision.
}

void reaper::run_jobs() {
  for (; captures_ == 0 && !jobs_.empty(); jobs_.pop_front()) {
    std::exchange(jobs_.front().call, {})();
    if (jobs_.front().report)
      jobs_.front().report();
  }
}

void reaper::handle(job call) {
  auto guarded = [&log = device_.runtime.log, call = std::move(call)]() mutable {
    log.guard("a release function", call);
  };
  queue(std::move(guarded));
}

void reaper::handle(reap own) {
  nofail([&] { jobs_.push_back(std::move(own)); });
}

// A capture does not queue behind jobs that wait for another capture, which may be waiting for it.
void reaper::handle(capture_begins wanted) {
  ++captures_;
  wanted.answer.succeed();
}

void reaper::handle(capture_ended) {
  assert(captures_ != 0);
  --captures_;
}

void reaper::handle(keep_graph made) {
  nofail([&] { graphs_.insert(made.graph); });
}

void reaper::handle(drop_graph dropped) {
  graphs_.erase(dropped.graph);
  queue([this, dropped] { destroy(dropped.graph); });
}

void reaper::handle(take_fast_memory wanted) {
  auto take = [this, wanted = std::move(wanted)]() mutable {
    void* address = nullptr;
    if (const status taken = device_.driver->fast_memory()->allocate_fast(wanted.bytes, address);
        !taken)
      return wanted.answer.fail(device_.fail(taken, "allocating " + format_bytes(wanted.bytes)));
    nofail([&] { fast_segments_.insert(address); });
    wanted.answer.succeed(address);
  };
  queue(std::move(take));
}

void reaper::handle(free_fast_memory dropped) {
  fast_segments_.erase(dropped.address);
  queue([this, dropped] { free_segment(dropped.address); });
}

void reaper::free_segment(void* address) {
  device_.gave_back(device_.driver->free(memory_kind::main, address), "fast memory");
}

void reaper::destroy(native_graph graph) {
  device_.gave_back(device_.driver->graphs()->destroy_graph(graph), "a graph");
}

} // namespace troupe::detail
