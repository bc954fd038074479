// How long a tenant waits within its guaranteed share, on an idle device and on one where a hundred
// other budgets ask for a hundred times the limit. It fails if a request does, or the limit is
// passed.
//
//   troupe-overload [WAITERS]

#include "troupe/troupe.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using troupe::buffer;
using timer = std::chrono::steady_clock;

constexpr std::size_t limit = std::size_t{256} << 20;
constexpr std::size_t share = limit / 16;
constexpr std::size_t own_bytes = std::size_t{256} << 10;
constexpr std::size_t budgets = 100;
constexpr std::size_t overload = 100;

struct scene {
  troupe::runtime rt{{.limit = limit}};
  troupe::device cpu = rt.device("cpu");
  std::array<troupe::stream, 2> busy{cpu.make_stream(), cpu.make_stream()};
  troupe::stream own = cpu.make_stream();
  troupe::budget tenant = cpu.make_budget("guaranteed", limit, {.guaranteed = share});
};

using way_to_ask = std::function<void(const scene&)>;

/// In microseconds. It asks about every 200, for as long as `goes_on` says.
double p99_wait(const scene& at, const way_to_ask& ask, const std::function<bool()>& goes_on) {
  std::vector<double> waits;
  do {
    std::this_thread::sleep_for(200us);
    const auto began = timer::now();
    ask(at);
    waits.push_back(std::chrono::duration<double, std::micro>{timer::now() - began}.count());
  } while (goes_on());
  std::ranges::sort(waits);
  return waits[waits.size() * 99 / 100];
}

/// Each request that is granted is written to on its stream, and dropped.
void measure(const char* name, std::size_t count, const way_to_ask& ask) {
  std::atomic<std::size_t> answered = 0;
  std::atomic<std::size_t> failed = 0;
  const scene at;
  ask(at);
  const double idle = p99_wait(at, ask, [left = count / 25]() mutable { return left-- != 0; });

  buffer dam = at.busy[0].allocate(limit - share);
  std::vector<troupe::budget> others;
  while (others.size() < budgets)
    others.push_back(at.cpu.make_budget(std::to_string(others.size()), limit / 10));
  std::minstd_rand random{1};
  const std::size_t mean_bytes = overload * limit / count;
  for (std::size_t index = 0; index < count; ++index) {
    const troupe::stream& on = at.busy[index % at.busy.size()];
    const troupe::wait_options terms{.priority = static_cast<int>(random() % 3),
                                     .budget = &others[index % budgets]};
    on.async_allocate(mean_bytes / 2 + random() % mean_bytes, terms)
        .then([&](troupe::future<buffer> answer) {
          if (answer.error() == nullptr) {
            buffer granted = answer.get();
            on.fill(troupe::write(granted, {.count = 256}), 1);
          } else {
            ++failed;
          }
          ++answered;
        });
  }

  const auto began = timer::now();
  dam = {};
  const double loaded = p99_wait(at, ask, [&] { return answered != count; });
  const std::chrono::duration<double> taken = timer::now() - began;
  std::printf("%-30s %9.1f %9.1f %6.1fx %9.2f\n", name, idle, loaded, loaded / idle, taken.count());
  if (failed != 0)
    throw std::runtime_error{std::to_string(failed) + " requests failed"};
  if (at.cpu.stats().peak_reserved_bytes > limit)
    throw std::runtime_error{"the limit was passed"};
}

} // namespace

int main(int argc, char** argv) try {
  const std::size_t count = argc > 1 ? std::stoul(argv[1]) : 100'000;
  if (count < 2'000 || count > 1'000'000)
    throw std::invalid_argument{"the number of waiters must be from 2000 to 1000000"};
  std::printf("%-30s %9s %9s %7s %9s\n", "p99 wait, us", "idle", "overload", "ratio", "seconds");
  measure("A buffer, on its own stream", count,
          [](const scene& at) { at.own.async_allocate(own_bytes, {.budget = &at.tenant}).get(); });
  measure("A buffer, on a busy stream", count, [](const scene& at) {
    at.busy[0].async_allocate(own_bytes, {.budget = &at.tenant}).get();
  });
  measure("A reservation", count, [](const scene& at) { at.tenant.reserve(own_bytes).get(); });
} catch (const std::exception& why) {
  std::fprintf(stderr, "troupe-overload: %s\n", why.what());
  return 1;
}
