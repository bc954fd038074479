// Paging on a real GPU: its suite, and probes of what it relies on and a stand-in cannot settle.

#include "tests/paging/paging.hpp"

#include "tests/gpu/fixture.hpp"

#include <array>

namespace troupe::testing {

void paging::SetUp() {
  if (!runtime{}.device("cuda:0").properties().virtual_memory)
    GTEST_SKIP() << "this GPU has no virtual memory";
}

void paging::TearDown() {
  stop();
  EXPECT_FALSE(a_hold_timed_out());
}

TROUPE_RUN_PAGING_ON(cuda, paging, "cuda:0");
TROUPE_RUN_PAGING_ON(cuda, gpu_paging, "cuda:0");

namespace {

constexpr std::size_t per_page = unit / sizeof(float);

void add(task& t, view<const float> x, view<float> y) {
  kernels::add_scaled(cuda::stream(t), 1, x.data(), y.data(), x.size());
}

class paging_probe : public paging {
protected:
  /// Expects the page of floats to be `times` the `terms`.
  void expect_multiple(const typed_access<const float>& sums, float times) const {
    std::vector<float> expected = terms;
    for (float& each : expected)
      each *= times;
    EXPECT_TRUE(s1.download(sums).get() == expected);
  }

  const std::vector<float> terms = small_numbers(per_page, 1);
  const int rounds = kernels::simulated() ? 3 : 300;
};

TROUPE_RUN_PAGING_ON(cuda, paging_probe, "cuda:0");

TEST_P(paging_probe, remapping_pages_does_not_wait_for_a_running_kernel) {
  start(2, {.host_limit = unit});
  const model running = changed("running", 0);
  const busy spinning{s2, read(running.data)};
  const std::array models{changed("pinned", 1), changed("spilled", 2), on_file("loaded", 3)};
  for (unsigned turn = 0; turn < 9; ++turn)
    EXPECT_TRUE(has_pattern(models.at(turn % 3).data, turn % 3 + 1));
  EXPECT_FALSE(a_hold_timed_out());
}

// This faulted a V100 under kvcached.
TEST_P(paging_probe, kernels_run_on_while_the_pages_on_either_side_are_remapped) {
  start(4);
  const buffer x = uploaded(s1, terms);
  const sparse_buffer cache = s1.allocate_sparse(3 * unit);
  const model intruder = changed("intruder", 1);
  const range middle{per_page, per_page};
  cache.commit({{unit, unit}}).get();
  s2.fill(use<float>(cache, middle), 0);

  constexpr int kernels_a_round = 8;
  for (int round = 0; round < rounds; ++round) {
    cache.commit({{0, unit}, {2 * unit, unit}}).get();
    s3.fill(use(cache, {0, unit}), 0xff);
    s3.fill(use(cache, {2 * unit, unit}), 0xff);
    cache.decommit({{0, unit}, {2 * unit, unit}});
    for (int count = 0; count < kernels_a_round; ++count)
      s2.submit(add, read<float>(x), use<float>(cache, middle));
    intruder.all.restore().get();
  }
  expect_multiple(read<float>(cache, middle), static_cast<float>(rounds * kernels_a_round));
  EXPECT_TRUE(has_pattern(intruder.data, 1));
}

TEST_P(paging_probe, a_graphs_kernels_copies_and_fills_follow_their_addresses_to_other_pages) {
  start(3);
  const region all = dev.make_region("model");
  buffer x = all.allocate(unit);
  buffer copied = all.allocate(unit);
  buffer y = all.allocate(unit);
  s1.upload(x, terms);
  const auto body = [](task& t, view<const float> from, view<float> between, view<float> sums) {
    launch_copy(t, between.data(), from.data(), from.size_bytes());
    add(t, between, sums);
    launch_fill(t, between.data(), 0, between.size_bytes());
  };
  const graph step =
      s1.capture({}, body, read<float>(x), overwrite<float>(copied), write<float>(y)).get();

  // The pages go to an intruder or back to the driver, and return in another order.
  for (int round = 0; round < rounds; ++round) {
    (round % 2 == 0 ? s1 : s2).launch(step);
    EXPECT_EQ(all.evict().get(), 3 * unit);
    filled(s3, 3 * unit, 0xff).idle().get();
    if (round % 2 == 0) {
      settle();
      dev.trim().get();
    }
    touch(s3, read(round % 3 == 0 ? y : copied)).sync().get();
  }
  expect_multiple(read<float>(y), static_cast<float>(rounds));
  EXPECT_EQ(contents(s1, copied), bytes(unit, 0));
}

} // namespace
} // namespace troupe::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  return troupe::testing::prepare_gpu() ? RUN_ALL_TESTS() : troupe::testing::no_gpu;
}
