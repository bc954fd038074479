// The rows of the paging benchmark that count, and so do not depend on the machine's speed.

#include "benchmarks/compare/cuda.hpp"
#include "benchmarks/paging.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>

namespace paging {
namespace {

using namespace std::chrono_literals;

std::size_t loaded_bytes(const scene& at) {
  return at.dev.stats().paging.loaded_bytes;
}

double ratio(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// One task at a time, so that the queues show nothing of what is to come.
void step_through(const scene& at, const model& each) {
  for (const troupe::buffer& layer : each.layers)
    at.compute.submit(work{}, troupe::read<std::uint64_t>(layer)).sync().get();
}

/// What the kernel has behind a buffer's addresses.
std::size_t bytes_in_core(const troupe::buffer& of) {
  const auto page = static_cast<std::size_t>(getpagesize());
  std::vector<unsigned char> present((of.size() + page - 1) / page);
  if (mincore(of.data(), of.size(), present.data()) != 0)
    throw std::system_error{errno, std::generic_category(), "mincore"};
  return page * static_cast<std::size_t>(
                    std::ranges::count_if(present, [](unsigned char bits) { return bits & 1U; }));
}

} // namespace

// A real driver cannot be asked for its count, but an eviction that waited for the whole device
// would outlast a kernel on another stream.
void count_syncs(const settings& given) {
  const scene at{given, 2 * given.layer_bytes()};
  model weights{given, at, 2};
  const troupe::stream other = at.dev.make_stream();
  const std::chrono::nanoseconds length = given.quick ? 100ms : 300ms;
  const auto syncs = [] { return contest::is_modelled() ? priced_usage_so_far().device_syncs : 0; };
  const std::uint64_t before = syncs();
  std::uint64_t outlasted = 0;
  constexpr int evictions = 3;
  for (int round = 0; round < evictions; ++round) {
    weights.change(at);
    const auto began = std::chrono::steady_clock::now();
    if (given.on_cpu())
      other.submit([length](troupe::task&) { std::this_thread::sleep_for(length); });
    else
      other.run([length](troupe::task& t) { contest::launch_kernel(t.native_stream(), length); });
    weights.all.evict().get();
    outlasted += std::chrono::steady_clock::now() - began >= length ? 1U : 0U;
    other.sync().get();
  }
  report("Device-wide syncs for an eviction",
         ratio(std::max(syncs() - before, outlasted), evictions), {target::at_most, 0});
}

void count_bytes_written(const settings& given) {
  for (const bool changed : {false, true}) {
    const scene at{given, 8 * given.layer_bytes()};
    model weights{given, at, 8};
    if (changed) {
      weights.change(at);
      weights.all.evict().get();
    }
    const std::uint64_t before = weights.all.stats().saved_bytes;
    std::size_t evicted = 0;
    for (int round = 0; round < 3; ++round) {
      queue_pass(at, weights.layers);
      evicted += weights.all.evict().get();
    }
    report(std::string{"Bytes written to evict unchanged weights, "} +
               (changed ? "saved once" : "from a file"),
           static_cast<double>(weights.all.stats().saved_bytes - before), {target::at_most, 0},
           std::to_string(evicted / mib) + " MiB evicted");
  }
}

void count_switches(const settings& given) {
  constexpr std::size_t layers = 20;
  constexpr std::size_t switches = 6;
  const auto measure = [&](const std::string& how, void (*use)(const scene&, const model&)) {
    const scene at{given, layers * 3 / 2 * given.layer_bytes()};
    const std::array models{model{given, at, layers}, model{given, at, layers}};
    std::size_t warm = 0;
    for (std::size_t turn = 0; turn < 2 + switches; ++turn) {
      if (turn == 2)
        warm = loaded_bytes(at);
      use(at, models[turn % 2]);
      at.compute.sync().get();
    }
    report("Share of a model loaded for a switch, " + how,
           ratio(loaded_bytes(at) - warm, switches * layers * given.layer_bytes()),
           {target::at_most, 0.55});
  };
  measure("a sync after each layer", step_through);
  measure("a pass queued", [](const scene& at, const model& each) { queue_pass(at, each.layers); });
  measure("one task for all", [](const scene& at, const model& each) {
    at.compute.submit([](troupe::task&) {}, troupe::read(each.all));
  });
}

void count_loads_in_a_loop(const settings& given) {
  constexpr std::size_t passes = 18;
  const auto measure = [&](const std::string& how, void (*pass)(const scene&, const model&)) {
    const scene at{given, 27 * given.layer_bytes()};
    const model weights{given, at, 30};
    pass(at, weights);
    at.compute.sync().get();
    const std::size_t warm = loaded_bytes(at);
    for (std::size_t count = 0; count < passes; ++count)
      pass(at, weights);
    at.compute.sync().get();
    report("Loads a pass, 30 layers in room for 27, " + how,
           ratio(loaded_bytes(at) - warm, passes * given.layer_bytes()), {target::at_most, 4});
  };
  measure("a sync after each layer", step_through);
  measure("a pass queued", [](const scene& at, const model& each) {
    queue_pass(at, each.layers);
    at.compute.sync().get();
  });
  measure("all passes queued",
          [](const scene& at, const model& each) { queue_pass(at, each.layers); });
}

// GPT-2's cache: each sequence has a range of keys and one of values in each of 12 layers.
void count_cache_memory(const settings& given) {
  if (!given.on_cpu())
    return;
  constexpr std::size_t sequences = 8;
  constexpr std::size_t ranges = 24;
  constexpr std::size_t token_bytes = 768 * sizeof(float);
  constexpr std::size_t context_bytes = 1024 * token_bytes;
  const scene at{given, sequences * ranges * context_bytes};
  troupe::sparse_buffer cache = at.compute.allocate_sparse(sequences * ranges * context_bytes);
  const auto parts_of = [&](std::size_t sequence, std::size_t first_token, std::size_t count) {
    std::vector<troupe::range> parts;
    for (std::size_t index = sequence * ranges; parts.size() < ranges; ++index)
      parts.push_back({index * context_bytes + first_token * token_bytes, count * token_bytes});
    return parts;
  };

  // Each slot serves a second sequence after its first has finished.
  std::minstd_rand random{1};
  std::array<std::size_t, sequences> tokens{};
  for (std::size_t request = 0; request < 2 * sequences; ++request) {
    const std::size_t slot = request % sequences;
    cache.decommit(parts_of(slot, 0, std::exchange(tokens[slot], 0)));
    for (const std::size_t more : {1 + random() % (given.quick ? 60 : 300), 1UL, 1UL, 1UL}) {
      const std::vector<troupe::range> parts = parts_of(slot, tokens[slot], more);
      cache.commit(parts).get();
      for (const troupe::range& part : parts)
        at.compute.fill(troupe::use(cache, part), 1);
      tokens[slot] += more;
    }
  }
  at.compute.sync().get();
  at.dev.drain().get();

  std::size_t allowed = 0;
  for (const std::size_t held : tokens)
    allowed += ranges * (held * token_bytes + cache.page_bytes());
  const std::size_t taken = std::max(at.dev.stats().reserved_bytes, bytes_in_core(cache));
  report("KV memory, over the tokens held and a page for each range", ratio(taken, allowed),
         {target::at_most, 1},
         std::to_string(taken / mib) + " MiB; the longest contexts take " +
             std::to_string(cache.size() / mib));
}

} // namespace paging
