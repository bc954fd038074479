#include "benchmarks/compare/cases/churn.hpp"
#include "benchmarks/compare/cases/troupe.hpp"

#include <algorithm>

namespace contest {
namespace {

using troupe::buffer;

struct in_budget {
  using stream = troupe::stream;
  using block = buffer;

  [[nodiscard]] block allocate(const stream& on, std::size_t bytes) const {
    return on.allocate(bytes, charged);
  }

  static void free(const stream&, block& doomed) { doomed = {}; }

  troupe::budget charged;
};

/// Churn in a reservation of 128 MiB, under a limit of 1 GiB with 200 MiB live. Beside it is the
/// cache that a burst of 700 MiB left, or a waiter. The control is plain churn with neither.
figures reservation(const settings& given) {
  enum class neighbour { none, cache, waiter };
  const auto beside = [&](neighbour other) {
    by_buffer from{gib};
    const troupe::stream on = from.make_stream();
    const buffer live = on.allocate(200 * mib);
    if (other == neighbour::none)
      return cost_of_a_pair(given, from, on);
    if (other == neighbour::cache)
      (void)on.allocate(700 * mib);
    in_budget reserved{from.gpu.make_budget("tenant", gib).reserve(128 * mib).get()};
    troupe::future<buffer> waiter;
    if (other == neighbour::waiter)
      waiter = on.async_allocate(900 * mib);
    const cost each = cost_of_a_pair(given, reserved, on);
    require(!waiter.valid() || !waiter.ready(), "the waiter did not wait");
    return each;
  };
  return timed(given.name + "_beside_cache", beside(neighbour::cache)) +
         timed(given.name + "_beside_waiter", beside(neighbour::waiter)) +
         timed(given.name + "_control", beside(neighbour::none));
}

/// Requests of 4 KiB wait under a limit of 8 MiB, and each is dropped when it is granted. If that
/// takes too long, the only figure is how many were left: the cost of the first ones would mislead.
figures grant(const std::string& name, std::size_t count) {
  constexpr std::chrono::seconds patience{3};
  by_buffer from{8 * mib};
  const troupe::stream on = from.make_stream();
  buffer dam = on.allocate(8 * mib);
  std::vector<troupe::future<buffer>> line(count);
  std::ranges::generate(line, [&] { return on.async_allocate(4096); });
  require(!on.try_allocate(1) && from.gpu.stats().waiters == count, "not every request waited");

  std::size_t granted = 0;
  const cost all = cost_once([&, end = clock::now() + patience] {
    dam = {};
    while (granted < count && clock::now() < end)
      line[granted++].get();
  });
  from.runtime.shutdown(); // Withdrawing the rest one by one might take as long as granting them.
  return figures{{name + "_left", static_cast<double>(count - granted)}} +
         (granted == count ? timed(name, all / count) : figures{});
}

figures waiters(const settings& given) {
  return grant(given.name + "_10000", 10'000) + grant(given.name + "_100000", 100'000);
}

/// Frees every other block of 2 MiB and trims. Then it allocates blocks that no hole can take.
/// The stand-in charges nothing here, since its prices would hide how the search grows.
figures grow_among(const std::string& name, std::size_t count) {
  const free_of_charge search_only;
  const by_buffer from;
  const troupe::stream on = from.make_stream();
  std::vector<buffer> blocks(2 * count);
  std::ranges::generate(blocks, [&] { return by_buffer::allocate(on, 2 * mib); });
  for (std::size_t index = 0; index < blocks.size(); index += 2)
    blocks[index] = {};
  from.gpu.trim().get();

  std::vector<buffer> larger(256);
  const cost all = cost_once(
      [&] { std::ranges::generate(larger, [&] { return by_buffer::allocate(on, 4 * mib); }); });
  return timed(name, all / larger.size());
}

figures holes(const settings& given) {
  return grow_among(given.name + "_1600", 1'600) + grow_among(given.name + "_16000", 16'000);
}

} // namespace

cases pressure_cases() {
  return {{"reservation", {reservation, rounds::few}},
          {"waiters", {waiters, rounds::few}},
          {"holes", {holes, rounds::few}}};
}

} // namespace contest
