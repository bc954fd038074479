// Runs one scene under the environment's settings, for reports_test.py to look at what it leaves.

#include "tests/support/gate.hpp"
#include "troupe/troupe.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace troupe;
using troupe::testing::gate;

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr auto nothing = [](task&) {};

/// Under a limit of 16 MiB. Prints the statistics that go with held.pickle.
void pipeline(const runtime& rt) {
  const device dev = rt.device();
  const stream io =
      dev.make_stream({.name = "i/o \"\\\n\x01\xff\xed\xa0\x80 \xc3\xa9\xf0\x9f\x98\x80"});
  const stream compute = dev.make_stream({.name = "compute"});
  buffer input = io.allocate(10 * mib - 1);
  const buffer output = compute.allocate(1000);
  const troupe::allocator by_pointer = compute.allocator();
  void* table = by_pointer.allocate(300);

  const gate begun;
  const gate held;
  const auto load = [=](task&) {
    begun.open();
    held.wait();
  };
  io.submit({.name = "load"}, load, use(input));
  io.fill(input, 1);
  compute.submit({.name = "layer </script>\"1\""}, nothing, read(input));
  input = {};
  (void)io.try_allocate(32 * mib);
  future<buffer> next = io.async_allocate(12 * mib, {.timeout = std::chrono::nanoseconds{0}});
  next.wait();

  begun.wait();
  const device_stats now = dev.stats();
  dev.save_snapshot("held.pickle");
  std::cout << now.reserved_bytes << ' ' << now.live_bytes << ' ' << now.pending_bytes << '\n';
  if (!config::from_env().recording.empty())
    std::rename((rt.save_recording() + "/timeline.json").c_str(), "held.json");

  next = compute.async_allocate(12 * mib);
  held.open();
  const buffer granted = next.get();
  compute.submit([](task& t) {
    (void)t.temporary(77);
    throw std::runtime_error{"no \"luck\""};
  });
  compute.sync().wait(); // It fails with that task.
  by_pointer.deallocate(table);
}

/// One tenant holds most of 16 MiB, while another waits, is refused, and is served in the end.
void tenants(const runtime& rt) {
  const device dev = rt.device();
  const stream own = dev.make_stream();
  (void)dev.make_budget("gone", mib); // The next may have its address.
  const budget chat = dev.make_budget("chat", 16 * mib);
  const budget batch = dev.make_budget("b\"\xff" + std::string(253, '\x01'), 8 * mib);
  buffer held = own.allocate(12 * mib, chat);
  future<buffer> next = own.async_allocate(8 * mib, {.budget = &batch});
  (void)own.try_allocate(9 * mib, batch);
  dev.save_snapshot("held.pickle");
  held = {};
  (void)next.get();
  (void)own.allocate(mib, chat.reserve(mib).get());
  (void)own.allocate(14 * mib);
}

/// Two regions take turns in 16 MiB, beside a sparse buffer and an ordinary one. Prints the
/// statistics that go with held.pickle.
void paging(const runtime& rt) {
  const device dev = rt.device();
  const stream compute = dev.make_stream({.name = "compute"});
  const budget tenant = dev.make_budget("tenant", 14 * mib);
  const region first = dev.make_region("a\"</script>\n\xff", {.budget = &tenant});
  const region second = dev.make_region("second");
  buffer a = first.allocate(8 * mib);
  buffer b = second.allocate(8 * mib);
  const buffer plain = compute.allocate(1000);
  const sparse_buffer cache = compute.allocate_sparse(64 * mib, tenant);
  cache.commit({{0, 2 * mib}}).get();
  cache.commit({{0, 32 * mib}}).wait(); // It is refused.

  compute.submit({.name = "write a"}, nothing, write(a)).sync().get();
  compute.submit({.name = "read <b>\xff"}, nothing, read(b)).sync().get();
  (void)second.evict().get();
  const residency held = first.hold(access_mode::read).get();
  (void)compute.try_allocate(12 * mib);

  (void)dev.trim().get(); // Or pages that are kept ready could come or go meanwhile.
  const device_stats now = dev.stats();
  dev.save_snapshot("held.pickle");
  std::cout << now.reserved_bytes << ' ' << now.live_bytes << '\n';
}

/// Takes snapshots while threads allocate, drop and trim.
void churn(const runtime& rt, std::uint64_t seed) {
  const device dev = rt.device();
  const stream other = dev.make_stream();
  std::atomic<int> steps{0};
  const auto work = [&](std::uint64_t own_seed) {
    std::mt19937_64 random{own_seed};
    const stream own = dev.make_stream();
    std::vector<buffer> live(16);
    for (int step = 0; step < 600; ++step, ++steps, steps.notify_all()) {
      buffer& slot = live[random() % live.size()];
      const std::size_t bytes = random() % (std::size_t{1} << random() % 23);
      if (step % 50 == 0)
        (void)own.async_allocate({bytes, 40 * mib}, {.timeout = std::chrono::nanoseconds{0}});
      else if (step % 97 == 0)
        dev.trim();
      else if ((slot = own.try_allocate(bytes).value_or(buffer{})) && step % 5 == 0)
        other.submit(nothing, read(slot));
    }
  };
  const std::jthread first{work, seed};
  const std::jthread second{work, seed + 1};
  for (int taken = 0; taken < 10; ++taken) {
    for (int seen = 0; (seen = steps) < 100 * taken;)
      steps.wait(seen);
    dev.save_snapshot(std::to_string(taken) + ".pickle");
  }
}

} // namespace

int main(int count, char** words) {
  const std::string scene = count > 1 ? words[1] : "";
  const runtime rt{config::from_env()};
  if (scene == "pipeline")
    pipeline(rt);
  if (scene == "tenants")
    tenants(rt);
  if (scene == "paging")
    paging(rt);
  if (scene == "churn")
    churn(rt, std::stoull(words[2]));
  if (scene == "exit") {
    const buffer leaked = rt.device().allocate(123);
    std::exit(0);
  }
}
