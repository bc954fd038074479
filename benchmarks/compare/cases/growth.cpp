#include "benchmarks/compare/cases/growth.hpp"

#include "benchmarks/compare/meter.hpp"
#include "benchmarks/compare/workloads.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>
#include <thread>
#include <utility>

namespace contest {
namespace {

using block = any_allocator::block;
using stream = any_allocator::stream;

std::vector<stream> make_streams(const any_allocator& from, std::size_t count) {
  std::vector<stream> made(count);
  std::ranges::generate(made, from.make_stream);
  return made;
}

/// To the first allocation, in a process that has its context.
figures startup(const settings& given, opener open) {
  open_device();
  const cost before = cost::so_far();
  const any_allocator from = open(0);
  const stream on = from.make_stream();
  const block first = on(1);
  return timed_in_us(given.name, cost::so_far() - before);
}

/// 128 streams keep 256 bytes each.
figures idle_streams(const settings& given, opener open) {
  const any_allocator from = open(0);
  const std::vector<stream> streams = make_streams(from, 128);
  std::vector<block> kept(streams.size());
  std::ranges::transform(streams, kept.begin(), [](const stream& on) { return on(256); });
  return {{given.name + "_mib", in_mib(from.held().peak_bytes)}};
}

/// Allocates 20 GiB of a model's tensors.
figures weights(const settings& given, opener open) {
  const std::vector<std::size_t> sizes = transformer_weights(20 * gib);
  const any_allocator from = open(0);
  const stream on = from.make_stream();
  std::vector<block> tensors(sizes.size());
  const holdings before = from.held();
  const cost all = cost_once([&] { std::ranges::transform(sizes, tensors.begin(), on); });
  const holdings after = from.held();
  const double live_mib = in_mib(std::reduce(sizes.begin(), sizes.end()));
  return timed_in_us(given.name, all) + if_counted(given.name + "_handles", all.handles) +
         memory_calls(given.name + "_memory_calls", before, after) +
         figures{{given.name + "_reserved", in_mib(after.peak_bytes) / live_mib}};
}

/// Allocates and frees 1 KiB from the cache of `on`, for as long as another thread does `other`.
/// Apart from the wall time, the costs include the other thread's.
figures cached_beside(const std::string& name, const stream& on, const work& other) {
  on(1024);
  std::atomic<bool> begun = false;
  std::atomic<bool> ended = false;
  std::size_t pairs = 0;
  clock::duration worst{};
  auto beside = std::async(std::launch::async, [&] {
    const std::shared_ptr<void> at_end{nullptr, [&](void*) { ended = true; }};
    begun.wait(false);
    open_device();
    other();
  });
  const cost all = cost_once([&] {
    begun = true;
    begun.notify_one();
    for (auto last = clock::now(); pairs == 0 || !ended; ++pairs) {
      on(1024);
      const auto now = clock::now();
      worst = std::max(worst, now - std::exchange(last, now));
    }
  });
  beside.get();
  return timed(name, all / pairs) + figures{{name + "_worst_us", nanoseconds(worst) / 1000}};
}

/// The same beside a thread that only keeps a core busy, for as long as `other` took.
figures with_control(const std::string& name, const stream& on, const work& other) {
  cost taken;
  const figures disturbed = cached_beside(name, on, [&] { taken = cost_once(other); });
  const figures control = cached_beside(name + "_control", on, [&] {
    for (const auto start = clock::now(); nanoseconds(clock::now() - start) < taken.wall_ns;) {
    }
  });
  return disturbed + control + figures{{name + "_other_thread_us", taken.wall_ns / 1000}};
}

figures beside_mapping(const settings& given, opener open) {
  const any_allocator from = open(0);
  const std::vector<stream> streams = make_streams(from, 2);
  block large;
  return with_control(given.name, streams[0], [&] { large = streams[1](20 * gib); });
}

/// Two streams take turns on a device of 6 GiB. Each turn leaves holes, and then asks for a block
/// that fits only if their memory moves.
figures beside_remapping(const settings& given, opener open) {
  const any_allocator from = open(6 * gib);
  const std::vector<stream> streams = make_streams(from, 3);
  return with_control(given.name, streams[0], [&] {
    for (const stream& on : {streams[1], streams[2]}) {
      std::vector<block> blocks(20);
      std::ranges::generate(blocks, [&] { return on(256 * mib); });
      for (std::size_t index = 0; index < blocks.size(); index += 2)
        blocks[index].reset();
      on(2 * gib);
    }
  });
}

} // namespace

figures threads_for_streams(const settings& given, opener open) {
  open_device();
  const double drivers = count_threads() - 1;
  const any_allocator from = open(0);
  const std::vector<stream> streams = make_streams(from, 64);
  for (const stream& on : streams)
    on(mib);
  std::this_thread::sleep_for(std::chrono::milliseconds{20}); // For those that start late.
  return {{given.name, count_threads() - drivers}};
}

cases growth_cases(opener open) {
  const auto with = [=](figures (*play)(const settings&, opener), rounds played_in) -> test_case {
    return {[=](const settings& given) { return play(given, open); }, played_in};
  };
  return {{"startup", with(startup, rounds::all)},
          {"idle_streams", with(idle_streams, rounds::one)},
          {"threads", with(threads_for_streams, rounds::one)},
          {"weights", with(weights, rounds::few)},
          {"beside_mapping", with(beside_mapping, rounds::few)},
          {"beside_remapping", with(beside_remapping, rounds::few)}};
}

} // namespace contest
