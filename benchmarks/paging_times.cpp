// The rows of the paging benchmark that time troupe beside something else. The two sides take
// turns, and each figure is a median.

#include "benchmarks/compare/cuda.hpp"
#include "benchmarks/paging.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <stdexcept>

namespace paging {
namespace {

/// Plays one round, and returns the time of the part that counts.
using side = std::function<microseconds()>;

template <class Fn>
microseconds time_of(Fn action) {
  const auto began = std::chrono::steady_clock::now();
  action();
  return std::chrono::steady_clock::now() - began;
}

/// The first round only warms up.
std::vector<microseconds> medians(int rounds, const std::vector<side>& sides) {
  std::vector<std::vector<microseconds>> times(sides.size());
  for (int round = 0; round <= rounds; ++round)
    for (std::size_t index = 0; index < sides.size(); ++index)
      if (const microseconds taken = sides[index](); round != 0)
        times[index].push_back(taken);
  std::vector<microseconds> middles;
  for (std::vector<microseconds>& each : times) {
    std::ranges::sort(each);
    middles.push_back(each[each.size() / 2]);
  }
  return middles;
}

std::string beside(microseconds own, microseconds other) {
  const bool is_long = other.count() >= 1000;
  const double unit = is_long ? 1000 : 1;
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.2f beside %.2f %s", own.count() / unit,
                other.count() / unit, is_long ? "ms" : "us");
  return text.data();
}

void report_speed(const std::string& name, microseconds own, microseconds other) {
  report(name, other / own, {target::at_least, 0.8}, beside(own, other));
}

void report_cost(const std::string& name, microseconds own, microseconds other, double bound) {
  report(name, own / other, {target::at_most, bound}, beside(own, other));
}

/// Untouched memory. It asks for huge pages as troupe does, which makes it the harder to beat.
std::shared_ptr<char> fresh_memory(std::size_t bytes) {
  void* const begin =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (begin == MAP_FAILED)
    throw std::bad_alloc{};
  madvise(begin, bytes, MADV_HUGEPAGE);
  return {static_cast<char*>(begin), [bytes](char* gone) { munmap(gone, bytes); }};
}

microseconds time_plain_read(const settings& given, char* to, std::size_t bytes) {
  const int file = open(given.weights.c_str(), O_RDONLY);
  ssize_t got = 0;
  const microseconds taken = time_of([&] { got = read(file, to, bytes); });
  close(file);
  if (got != static_cast<ssize_t>(bytes))
    throw std::runtime_error{"cannot read the weights"};
  return taken;
}

/// With `trimmed`, the device has no pages left to give it.
side restoring(const scene& at, const model& weights, bool trimmed) {
  return [&at, &weights, trimmed] {
    weights.all.evict().get();
    if (trimmed)
      at.dev.trim().get();
    return time_of([&] { weights.all.restore().get(); });
  };
}

side passing(const scene& at, const std::vector<troupe::buffer>& layers, work each) {
  return [&at, &layers, each] {
    return time_of([&] {
      queue_pass(at, layers, each);
      at.compute.sync().get();
    });
  };
}

std::vector<troupe::buffer> ordinary_layers(const settings& given, const scene& at) {
  std::vector<troupe::buffer> layers;
  while (layers.size() < settings::most_layers)
    at.compute.fill(layers.emplace_back(at.compute.allocate(given.layer_bytes())), 1);
  return layers;
}

void time_restores_from_a_file(const settings& given, std::size_t bytes) {
  const scene at{given, bytes};
  const model first{given, at, settings::most_layers};
  const model second{given, at, settings::most_layers};
  const std::shared_ptr<char> touched = fresh_memory(bytes);
  const side replacing = [&] {
    second.all.restore().get();
    return time_of([&] { first.all.restore().get(); });
  };
  const auto times = medians(
      given.rounds(), {restoring(at, first, true), replacing,
                       [&] { return time_plain_read(given, fresh_memory(bytes).get(), bytes); },
                       [&] { return time_plain_read(given, touched.get(), bytes); }});
  report_speed("Restore to new pages, over a read into fresh memory", times[0], times[2]);
  report_speed("Restore to new pages, over a read into touched memory", times[0], times[3]);
  report_speed("Restore in another's place, over a read into fresh memory", times[1], times[2]);
  report_speed("Restore in another's place, over a read into touched memory", times[1], times[3]);
}

void time_restores_from_the_host(const settings& given, std::size_t bytes) {
  const scene at{given, bytes};
  model first{given, at, settings::most_layers};
  model second{given, at, settings::most_layers};
  first.change(at);
  second.change(at);
  const side replacing = [&] {
    second.all.restore().get();
    return time_of([&] { first.all.restore().get(); });
  };

  const scene plain{given, bytes};
  const troupe::buffer from = plain.dev.allocate_pinned(bytes);
  const troupe::buffer to = plain.compute.allocate(bytes);
  const side copying = [&, on = contest::make_native_stream()] {
    return time_of([&] {
      contest::check(cudaMemcpyAsync(to.data(), from.data(), bytes, cudaMemcpyHostToDevice, on));
      contest::check(cudaStreamSynchronize(on));
    });
  };
  const auto times = medians(given.rounds(), {restoring(at, first, false), replacing, copying});
  report_speed("Restore from the host after an eviction, over a pinned copy", times[0], times[2]);
  report_speed("Restore from the host in another's place, over a pinned copy", times[1], times[2]);
}

/// What a command costs that evicts one buffer of a page and brings in another.
side cycling(const settings& given, std::size_t regions, std::size_t buffers_each) {
  const std::size_t page = given.on_cpu() ? mib / 16 : 2 * mib;
  const auto at = std::make_shared<scene>(given, regions * buffers_each / 2 * page);
  const auto buffers = std::make_shared<std::vector<troupe::buffer>>();
  for (std::size_t index = 0; index < regions; ++index) {
    const troupe::region all = at->dev.make_region("small");
    for (std::size_t count = 0; count < buffers_each; ++count)
      buffers->push_back(all.allocate(page));
  }
  return [at, buffers, page] {
    const std::uint64_t before = at->dev.stats().paging.evicted_bytes;
    const microseconds taken = passing(*at, *buffers, {})();
    return taken / std::max<std::size_t>((at->dev.stats().paging.evicted_bytes - before) / page, 1);
  };
}

/// What it costs to commit one page and to decommit it, among so many that lie apart.
side committing(const settings& given, std::size_t pages) {
  const std::size_t page = given.on_cpu() ? mib / 16 : 2 * mib;
  return [at = std::make_shared<scene>(given, pages * page), pages, page] {
    const troupe::sparse_buffer cache = at->compute.allocate_sparse(2 * pages * page);
    return time_of([&] {
             for (std::size_t index = 0; index < pages; ++index)
               cache.commit({{2 * index * page, page}}).get();
             for (std::size_t index = 0; index < pages; ++index)
               cache.decommit({{2 * index * page, page}});
             at->dev.drain().get();
           }) /
           pages;
  };
}

} // namespace

void time_restores(const settings& given) {
  const std::size_t bytes = settings::most_layers * given.layer_bytes();
  time_restores_from_a_file(given, bytes);
  if (!given.on_cpu())
    time_restores_from_the_host(given, bytes);
}

// Computing is first set to take as long as loading. Then all three are timed again.
void time_overlap(const settings& given) {
  const scene tight{given, settings::most_layers / 4 * given.layer_bytes()};
  const scene roomy{given, settings::most_layers * given.layer_bytes()};
  const model weights{given, tight, settings::most_layers};
  const std::vector<troupe::buffer> resident = ordinary_layers(given, roomy);
  const side loading = passing(tight, weights.layers, {});
  work each{given.layer_bytes() / sizeof(std::uint64_t)};
  for (int attempt = 0; attempt < 2; ++attempt) {
    const auto first = medians(3, {loading, passing(roomy, resident, each)});
    each.amount =
        static_cast<std::size_t>(static_cast<double>(each.amount) * (first[0] / first[1]));
  }

  const auto times = medians(given.rounds(), {loading, passing(roomy, resident, each),
                                              passing(tight, weights.layers, each)});
  const microseconds longer = std::max(times[0], times[1]);
  report("Four times the limit, over the longer of loading and computing", times[2] / longer,
         {target::at_most, 1.25},
         beside(times[2], longer) + "; loading is " + beside(times[0], times[1]));
}

void time_what_fits(const settings& given) {
  const scene at{given, 4 * settings::most_layers * given.layer_bytes()};
  model weights{given, at, settings::most_layers};
  weights.change(at); // So that both sides have been written.
  const std::vector<troupe::buffer> ordinary = ordinary_layers(given, at);
  const work each{given.on_cpu() ? given.layer_bytes() / sizeof(std::uint64_t) : 100'000};
  const auto passes =
      medians(2 * given.rounds(), {passing(at, weights.layers, each), passing(at, ordinary, each)});
  report_cost("A pass that fits, over one on ordinary buffers", passes[0], passes[1], 1.02);

  constexpr int repeats = 30;
  static constexpr std::size_t commands = repeats * settings::most_layers;
  const auto submitting = [&](const std::vector<troupe::buffer>& layers, bool to_the_end) -> side {
    return [&at, &layers, to_the_end] {
      const microseconds submitted = time_of([&] {
        for (int count = 0; count < repeats; ++count)
          queue_pass(at, layers);
      });
      const microseconds rest = time_of([&] { at.compute.sync().get(); });
      return (to_the_end ? submitted + rest : submitted) / commands;
    };
  };
  const auto submits =
      medians(10 * given.rounds(), {submitting(weights.layers, false), submitting(ordinary, false),
                                    submitting(weights.layers, true), submitting(ordinary, true)});
  report_cost("A submit that fits, over one on an ordinary buffer", submits[0], submits[1], 1.2);
  report_cost("The same until the empty task has finished", submits[2], submits[3], 1.2);
}

void time_scaling(const settings& given) {
  const std::size_t few = given.quick ? 64 : 256;
  const auto compare = [&](const std::string& what, const side& many, const side& fewer) {
    const auto times = medians(given.quick ? 3 : 5, {many, fewer});
    report_cost(what + ", " + std::to_string(10 * few) + " over " + std::to_string(few), times[0],
                times[1], 2);
  };
  compare("An eviction among regions", cycling(given, 10 * few, 1), cycling(given, few, 1));
  compare("An eviction among one region's pages", cycling(given, 1, 10 * few),
          cycling(given, 1, few));
  compare("A commit and a decommit among pages", committing(given, 10 * few),
          committing(given, few));
}

} // namespace paging
