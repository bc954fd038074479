// A stream's fast memory on an XPU, where it is L3.

#include "tests/support/expect.hpp"
#include "tests/support/planning.hpp"
#include "tests/xpu/cards.hpp"

#include <optional>

namespace troupe::testing {
namespace {

class l3_memory : public ::testing::TestWithParam<generation> {
protected:
  void TearDown() override {
    rt.reset();
    EXPECT_EQ(sim::xpu::l3_in_use(0), 0);
    expect_simulator_clean();
  }

  std::string library = install_xpus(GetParam());
  std::optional<runtime> rt{config{.xpu_library = library}};
  device card = rt->device("xpu:0");
  stream own = card.make_stream();
  std::size_t all = card.properties().fast_memory_bytes;
};

TEST_P(l3_memory, all_of_it_can_be_resized_and_is_outside_the_limit) {
  for (const std::size_t bytes : {all, all - 64 * kib, all, std::size_t{0}, std::size_t{0}}) {
    EXPECT_EQ(own.set_fast_memory(bytes).get(), bytes);
    EXPECT_EQ(sim::xpu::l3_in_use(0), bytes);
  }
  EXPECT_EQ(own.set_fast_memory(SIZE_MAX).get(), all);
  EXPECT_TRUE(sim::xpu::is_l3(plan_for_two_in_turn(own, kib).begin_run().allocate(kib).data()));
  EXPECT_EQ(card.stats().live_bytes, 0);
}

TEST_P(l3_memory, streams_share_it_in_whole_pages) {
  const stream second = card.make_stream();
  EXPECT_EQ(own.set_fast_memory(mib - 1).get(), mib);
  EXPECT_EQ(second.set_fast_memory(all).get(), all - mib);
  own.set_fast_memory(0).get();
  EXPECT_EQ(second.set_fast_memory(all).get(), all) << "the same request, with more to be had";
}

TEST_P(l3_memory, a_lost_card_refuses_changes_and_still_frees_it) {
  own.set_fast_memory(mib).get();
  const stream_plan plan = plan_for_two_in_turn(own, kib);
  const buffer output = plan.begin_run().allocate(kib);
  sim::xpu::fail_stream(own.native());
  EXPECT_ERROR(own.set_fast_memory(2 * mib).get(), device_lost, "");
  EXPECT_ERROR(plan.begin_run().allocate(kib), device_lost, "");
}

TEST_P(l3_memory, main_memory_serves_when_another_program_has_it) {
  const runtime other{{.xpu_library = library}};
  const stream theirs = other.device("xpu:0").make_stream();
  theirs.set_fast_memory(all).get();
  EXPECT_EQ(own.set_fast_memory(mib).get(), 0);
  own.run([](task& t) { EXPECT_TRUE(t.library_memory().empty()); });
  const buffer block = plan_for_two_in_turn(own, kib).begin_run().allocate(kib);
  EXPECT_FALSE(sim::xpu::is_l3(block.data()));
}

TEST_P(l3_memory, an_output_keeps_it_until_it_is_dropped) {
  own.set_fast_memory(all + mib).get();
  const stream_plan plan = plan_for_two_in_turn(own, kib);
  buffer output = plan.begin_run().allocate(kib);
  own.fill(output, 4);
  EXPECT_EQ(own.set_fast_memory(all + mib).get(), all) << "the same request changes nothing";
  EXPECT_ERROR(own.set_fast_memory(all - mib).get(), would_block, "still hold");
  EXPECT_EQ(contents(own, output), bytes(kib, 4));
  output = {};
  EXPECT_EQ(own.set_fast_memory(all - mib).get(), all - mib);
}

TEST_P(l3_memory, a_change_waits_for_another_streams_reader) {
  own.set_fast_memory(all).get();
  const stream reader = card.make_stream();
  buffer output = plan_for_two_in_turn(own, kib).begin_run().allocate(kib);
  own.fill(output, 4);
  const hold held{reader};
  future<bytes> seen = reader.download<std::uint8_t>(output);
  output = {};
  future<std::size_t> changed = own.set_fast_memory(all - mib);
  card.make_stream().set_fast_memory(0).get(); // A like change, which has nothing to wait for.
  EXPECT_FALSE(changed.ready());
  held.release();
  EXPECT_EQ(changed.get(), all - mib);
  EXPECT_EQ(seen.get(), bytes(kib, 4));
}

TEST_P(l3_memory, the_callers_is_never_freed_and_replaces_the_owned) {
  const stream lender = card.make_stream();
  std::span<std::byte> lent;
  lender.set_fast_memory(mib, {.library_bytes = mib}).get();
  lender.run([&](task& t) { lent = t.library_memory(); });

  own.set_fast_memory(mib).get();
  own.set_fast_memory(card.wrap(lent.data(), mib), {.library_bytes = mib}).get();
  own.run([&](task& t) { EXPECT_EQ(t.library_memory().data(), lent.data()); });
  own.set_fast_memory(mib, {.library_bytes = mib}).get();
  own.run([&](task& t) { EXPECT_NE(t.library_memory().data(), lent.data()); });
  EXPECT_EQ(sim::xpu::l3_in_use(0), 2 * mib);
}

TEST_P(l3_memory, a_shutdown_frees_it_under_a_live_buffer) {
  own.set_fast_memory(mib).get();
  const buffer output = plan_for_two_in_turn(own, kib).begin_run().allocate(kib);
  rt.reset();
  EXPECT_EQ(sim::xpu::l3_in_use(0), 0);
  EXPECT_EQ(output.data(), nullptr);
}

INSTANTIATE_TEST_SUITE_P(standin, l3_memory,
                         ::testing::Values(generation::kl1, generation::kl2, generation::kl3));

} // namespace
} // namespace troupe::testing
