// Whether cost grows in step with the number of buffers, waiters and streams. Each measurement is a
// process of its own, so that none inherits another's memory.

#include "benchmarks/priced_cudart/control.hpp"
#include "troupe/troupe.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <random>
#include <stdexcept>
#include <vector>

namespace {

using troupe::buffer;
using troupe::stream;

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr int repetitions = 5;

double resident_mib() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return static_cast<double>(pages) * static_cast<double>(sysconf(_SC_PAGESIZE)) / mib;
}

// Each case returns the resident memory at its fullest.

/// Allocates them all, and frees every other one and then the rest.
double live_buffers(const troupe::device& gpu, std::size_t count) {
  std::minstd_rand random{1};
  std::vector<buffer> live(count);
  for (buffer& each : live)
    each = gpu.allocate(1 + random() % 4096);
  const double fullest = resident_mib();
  for (std::size_t index = 0; index < count; index += 2)
    live[index] = {};
  return fullest;
}

/// Queues them behind a full device, with mixed priorities and timeouts. Then it cancels a third,
/// and the rest are granted as those before them drop their buffers.
double waiters(const troupe::device& gpu, std::size_t count) {
  const stream asker = gpu.default_stream();
  const std::size_t limit = gpu.stats().limit_bytes;
  buffer dam = asker.allocate(limit);
  std::vector<troupe::future<buffer>> line;
  line.reserve(count);
  for (std::size_t index = 0; index < count; ++index)
    line.push_back(asker.async_allocate(limit / 16, {.timeout = std::chrono::hours{1 + index % 7},
                                                     .priority = static_cast<int>(index % 5)}));
  (void)asker.try_allocate(1); // Answered once they are all in the queue.
  const double fullest = resident_mib();

  for (std::size_t index = 0; index < count; ++index) {
    if (index % 3 == 0)
      line[index].cancel();
    else
      line[index].then([](troupe::future<buffer>) {});
  }
  troupe::future<buffer> last = asker.async_allocate(limit, {.priority = -1});
  dam = {};
  last.get();
  return fullest;
}

/// Opens them, passes a buffer from each to the next twenty times over, and closes them.
double streams(const troupe::device& gpu, std::size_t count) {
  std::vector<stream> open(count);
  std::ranges::generate(open, [&] { return gpu.make_stream(); });
  for (std::size_t step = 0; step < 20 * count; ++step) {
    buffer data = open[step % count].allocate(1024);
    open[step % count].fill(data, 1);
    open[(step + 1) % count].fill(data, 2);
  }
  gpu.sync().get();
  const double fullest = resident_mib();
  for (stream& each : open)
    each.close().get();
  return fullest;
}

struct load {
  const char* name;
  double (*run)(const troupe::device&, std::size_t);
  std::size_t fewer;
  std::size_t more;
};

struct cost {
  double milliseconds;
  double mebibytes;
};

cost measure_here(const load& what, std::size_t count) {
  const troupe::runtime rt{troupe::config::from_env()};
  const troupe::device gpu = rt.device("cuda:0");
  what.run(gpu, 1);
  const double before = resident_mib();
  const auto begin = std::chrono::steady_clock::now();
  const double fullest = what.run(gpu, count);
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - begin;
  return {taken.count(), fullest - before};
}

cost measure(const load& what, std::size_t count) {
  std::array<int, 2> ends{};
  cost found{};
  if (pipe(ends.data()) == 0 && fork() == 0) {
    found = measure_here(what, count);
    _exit(write(ends[1], &found, sizeof found) == sizeof found ? 0 : 1);
  }
  close(ends[1]);
  const bool answered = read(ends[0], &found, sizeof found) == sizeof found;
  close(ends[0]);
  wait(nullptr);
  if (!answered)
    throw std::runtime_error{std::string{"the measurement of "} + what.name + " failed"};
  return found;
}

cost median(std::vector<cost> runs) {
  const auto middle_by = [&](double cost::*field) {
    std::ranges::sort(runs, {}, field);
    return runs[runs.size() / 2].*field;
  };
  return {middle_by(&cost::milliseconds), middle_by(&cost::mebibytes)};
}

} // namespace

int main() try {
  if (priced_charge != nullptr)
    priced_charge(false); // The driver's time would hide how troupe's own grows.
  std::printf("%-13s %9s %9s %9s %9s %9s %9s %7s %7s\n", "", "count", "ms", "MiB", "count", "ms",
              "MiB", "time", "memory");
  for (const load& what :
       {load{"live buffers", live_buffers, 100'000, 1'000'000},
        load{"waiters", waiters, 10'000, 100'000}, load{"streams", streams, 26, 256}}) {
    std::fflush(stdout);
    std::vector<cost> fewer;
    std::vector<cost> more;
    for (int round = 0; round < repetitions; ++round) {
      fewer.push_back(measure(what, what.fewer));
      more.push_back(measure(what, what.more));
    }
    const cost low = median(fewer);
    const cost high = median(more);
    std::printf("%-13s %9zu %9.1f %9.1f %9zu %9.1f %9.1f %6.1fx %6.1fx\n", what.name, what.fewer,
                low.milliseconds, low.mebibytes, what.more, high.milliseconds, high.mebibytes,
                high.milliseconds / low.milliseconds, high.mebibytes / low.mebibytes);
  }
} catch (const std::exception& why) {
  std::fprintf(stderr, "troupe-scaling: %s\n", why.what());
  return 1;
}
