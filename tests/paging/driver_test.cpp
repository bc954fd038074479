// What only the simulated GPU can show: the driver's calls, and their failures.

#include "tests/paging/paging.hpp"
#include "tests/support/simulated.hpp"

#include <cuda_runtime_api.h>

#include <set>

namespace troupe::testing {
namespace {

class simulated_paging : public paging {};

TROUPE_RUN_PAGING_ON(cuda_standin, simulated_paging, "cuda:0");

/// The calls that wait for every stream of the device.
std::uint64_t device_wide_syncs() {
  return sim::calls("cudaDeviceSynchronize") + sim::calls("cudaFree") + sim::calls("cudaFreeHost");
}

TEST_P(simulated_paging, a_gpu_without_virtual_memory_has_no_regions) {
  reset_simulator({.virtual_memory = false});
  start(1);
  EXPECT_ERROR(dev.make_region("model"), not_supported, "cuda:0");
  EXPECT_ERROR(s1.allocate_sparse(unit), not_supported, "cuda:0");
}

TEST_P(simulated_paging, paging_never_waits_for_the_whole_device) {
  start(1, {.host_limit = unit});
  const hold elsewhere{s3};
  std::array models{changed("pinned", 0), changed("spilled", 1), on_file("loaded", 2)};
  for (int round = 0; round < 3; ++round) {
    for (unsigned seed = 0; seed < models.size(); ++seed)
      EXPECT_TRUE(has_pattern(models[seed].data, seed));
    touch(s1, write(models[0].data));
    EXPECT_EQ(models[0].all.evict().get(), unit);
    const sparse_buffer cache = s1.allocate_sparse(unit);
    cache.commit({{0, unit}}).get();
    cache.decommit({{0, unit}});
  }
  models = {};
  EXPECT_TRUE(s1.async_allocate(unit).get());
  EXPECT_EQ(device_wide_syncs(), 0U);
}

TEST_P(simulated_paging, a_victims_handles_go_to_the_newcomer) {
  start(8);
  const std::array regions{dev.make_region("first"), dev.make_region("second")};
  const std::array weights{regions[0].allocate(8 * unit), regions[1].allocate(8 * unit)};
  touch(s1, read(weights[0])).sync().get();
  const std::uint64_t created = sim::calls("cuMemCreate");
  for (std::size_t turn = 1; turn < 6; ++turn)
    touch(s1, read(weights.at(turn % 2))).sync().get();
  EXPECT_EQ(dev.stats().paging.evictions, 5U);
  EXPECT_EQ(sim::calls("cuMemCreate"), created);
}

TEST_P(simulated_paging, a_growing_range_finds_its_next_page_ready_and_a_trim_returns_the_spares) {
  start(64);
  const sparse_buffer cache = s1.allocate_sparse(64 * unit);
  cache.commit({{0, unit}}).get();
  for (std::size_t step = 1; step < 8; ++step) {
    flush();
    sim::hold_calls("cuMemMap");
    future<void> grown = cache.commit({{step * unit, unit}});
    EXPECT_TRUE(eventually([&] { return grown.ready(); }));
    sim::release_calls("cuMemMap");
    grown.get();
  }

  flush();
  const std::uint64_t before = dev.stats().driver_calls;
  cache.decommit({{0, 8 * unit}});
  for (std::size_t token = 0; token < 100; ++token)
    cache.commit({{token * kib, kib}}).get();
  EXPECT_EQ(dev.stats().driver_calls, before);
  dev.trim().get();
  EXPECT_EQ(sim::in_use(0).device_bytes, unit);
}

TEST_P(simulated_paging, a_slow_copy_holds_the_reading_back_and_the_bytes_are_exact) {
  constexpr std::size_t size = 20 * staging_bytes + 5;
  start(size / unit + 1);
  const region all = dev.make_region("model");
  const buffer weights = all.load(file_of(pattern(1, size)));
  sim::pause();
  future<void> restored = all.restore();
  sim::await_calls("cudaMemcpyAsync", 1);
  EXPECT_TRUE(s2.async_allocate(0).get());
  EXPECT_FALSE(s2.try_allocate(SIZE_MAX)) << "the device actor answers meanwhile";
  EXPECT_LE(file_calls::bytes_read(), 4 * staging_bytes);
  EXPECT_FALSE(restored.ready());
  sim::resume();
  restored.get();
  EXPECT_TRUE(has_pattern(weights, 1));
}

TEST_P(simulated_paging, each_driver_call_fails_in_turn_and_a_retry_gives_the_same_bytes) {
  std::set<std::string> struck;
  const auto strike = [&](std::uint64_t after) -> std::string {
    const model weights = changed("model", 1);
    buffer spilled = weights.all.allocate(unit);
    s1.upload(spilled, pattern(2)).sync().get();
    sim::fail_any_call(cudaErrorMemoryAllocation, after);
    weights.all.evict().wait();
    dev.trim().wait();
    weights.all.restore().wait();
    const std::optional<sim::failed_call> failed = sim::struck_call();
    sim::fail_any_call(cudaSuccess, UINT64_MAX);
    if (!failed)
      return {};

    SCOPED_TRACE(failed->function + " on " + failed->thread);
    if (dev.health() == device_health::lost) { // As it is if any thread cannot use the device.
      EXPECT_THAT(failed->function,
                  ::testing::AnyOf("cudaSetDevice", "cudaThreadExchangeStreamCaptureMode"));
    } else {
      weights.all.evict().get();
      EXPECT_EQ(dev.stats().paging.mapped_bytes, 0U);
      EXPECT_TRUE(has_pattern(weights.data, 1));
      EXPECT_TRUE(has_pattern(spilled, 2));
    }
    return failed->function;
  };

  // What the driver has refused to take back is lost.
  const std::set<std::string> may_leak{"cuMemRelease", "cuMemUnmap", "cuMemAddressFree",
                                       "cudaFreeHost", "cudaEventDestroy"};
  const auto sweep = [&] {
    for (std::uint64_t after = 0;; ++after) {
      start(2, {.host_limit = unit, .log_level = log_level::off});
      const std::string function = strike(after);
      SCOPED_TRACE(function);
      stop();
      if (!may_leak.contains(function))
        expect_simulator_clean();
      reset_simulator();
      if (function.empty())
        return;
      struck.insert(function);
    }
  };

  // Threads' calls interleave differently each time, so one sweep can step over a call.
  const auto has_all = ::testing::IsSupersetOf(
      {"cudaMemcpyAsync", "cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuMemUnmap"});
  for (int sweeps = 0; sweeps < 5 && !::testing::Value(struck, has_all); ++sweeps)
    sweep();
  EXPECT_THAT(struck, has_all);
}

TEST_P(simulated_paging, a_driver_that_is_full_below_the_limit_makes_regions_take_turns) {
  reset_simulator({.memory_bytes = 2 * unit});
  start(8);
  const std::array models{changed("a", 0), changed("b", 1), changed("c", 2)};
  for (unsigned seed = 0; seed < models.size(); ++seed)
    EXPECT_TRUE(has_pattern(models[seed].data, seed));
}

TEST_P(simulated_paging, a_lost_device_fails_all_that_waits_and_leaks_nothing) {
  start(2, {.log_level = log_level::off});
  const model saving = changed("saving", 1);
  const buffer in_the_way = s1.allocate(unit);
  const region large = dev.make_region("large");
  const buffer weights = large.allocate(2 * unit);
  const sparse_buffer cache = s1.allocate_sparse(2 * unit);
  sim::pause();
  const std::uint64_t copies = sim::calls("cudaMemcpyAsync");
  future<std::size_t> evicted = saving.all.evict();
  sim::await_calls("cudaMemcpyAsync", copies + 1);
  const mark parked = touch(s2, read(weights));
  future<residency> held = large.hold();
  future<void> committed = cache.commit({{0, 2 * unit}});
  sim::raise_fault(0);
  sim::resume();

  EXPECT_ERROR(evicted.get(), device_lost, "");
  EXPECT_ERROR(parked.sync().get(), device_lost, "");
  EXPECT_ERROR(held.get(), device_lost, "");
  EXPECT_ERROR(committed.get(), device_lost, "");
  EXPECT_ERROR(large.restore().get(), device_lost, "");
  EXPECT_ERROR(large.allocate(unit), device_lost, "");
  EXPECT_ERROR(dev.make_region("late"), device_lost, "");
}

} // namespace
} // namespace troupe::testing
