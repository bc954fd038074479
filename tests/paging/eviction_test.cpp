// What an eviction saves, skips and loses.

#include "tests/paging/paging.hpp"

namespace troupe::testing {
namespace {

TEST_P(paging, an_eviction_waits_for_queued_commands_and_stalls_no_other_stream) {
  start(4);
  model weights = changed("model", 1);
  const model other = changed("other", 2);
  const stream s4 = dev.make_stream();
  const std::array streams{s2, s3, s4};
  const std::array held{hold{s2}, hold{s3}, hold{s4}};
  std::vector<future<bytes>> seen;
  seen.reserve(100);
  for (std::size_t index = 0; index < 100; ++index)
    seen.push_back(streams[index % 3].download(read<std::uint8_t>(weights.data, {index, 16})));
  future<std::size_t> evicted = weights.all.evict();

  EXPECT_EQ(other.all.evict().get(), unit);
  EXPECT_TRUE(has_pattern(other.data, 2));
  EXPECT_EQ(contents(s1, filled(s1, unit, 3)), bytes(unit, 3));
  EXPECT_FALSE(evicted.ready());

  for (const hold& each : held)
    each.release();
  EXPECT_EQ(evicted.get(), unit);
  EXPECT_FALSE(weights.resident());
  const bytes all = pattern(1, kib);
  for (int index = 0; future<bytes> & each : seen) {
    EXPECT_EQ(each.get(), bytes(all.begin() + index, all.begin() + index + 16));
    ++index;
  }
}

TEST_P(paging, an_eviction_whose_future_is_dropped_saves_the_write_that_was_queued) {
  start(1);
  model weights = changed("model", 1);
  const hold held{s2};
  s2.upload(weights.data, pattern(2));
  weights.all.evict();
  held.release();
  EXPECT_TRUE(eventually([&] { return weights.all.stats().evicted_bytes == unit; }));
  weights.all.restore();
  EXPECT_TRUE(eventually([&] { return weights.resident(); }));
  EXPECT_TRUE(has_pattern(weights.data, 2));
}

TEST_P(paging, a_restore_comes_after_an_earlier_eviction) {
  start(1);
  const model weights = changed("model", 1);
  const busy user{s2, read(weights.data)};
  future<std::size_t> evicted = weights.all.evict();
  future<void> restored = weights.all.restore();
  flush();
  EXPECT_FALSE(restored.ready());
  user.release();
  restored.get();
  EXPECT_EQ(evicted.get(), unit);
  EXPECT_TRUE(weights.resident());
}

TEST_P(paging, evicting_or_restoring_twice_is_harmless) {
  start(1);
  const model weights = changed("model", 1);
  const void* const address = weights.data.data();
  future<std::size_t> first = weights.all.evict();
  EXPECT_EQ(weights.all.evict().get() + first.get(), unit);
  EXPECT_EQ(weights.all.evict().get(), 0U);
  EXPECT_EQ(weights.data.data(), address);
  EXPECT_EQ(dev.stats().live_bytes, 0U);

  future<void> early = weights.all.restore();
  weights.all.restore().get();
  early.get();
  const region_stats seen = weights.all.stats();
  EXPECT_EQ(seen.resident_bytes, unit);
  EXPECT_EQ(seen.loaded_bytes, unit);
  EXPECT_EQ(seen.saved_bytes, unit);
  EXPECT_EQ(seen.evicted_bytes, unit);
  EXPECT_EQ(seen.evictions, 1U);
  EXPECT_TRUE(has_pattern(weights.data, 1));
}

TEST_P(paging, any_access_but_a_read_is_saved_and_only_once) {
  start(1);
  model weights = on_file("model", 1);
  const auto saved_after = [&](const access& declared) {
    const std::uint64_t before = weights.all.stats().saved_bytes;
    touch(s1, declared);
    EXPECT_EQ(weights.all.evict().get(), unit);
    return weights.all.stats().saved_bytes - before;
  };
  EXPECT_EQ(saved_after(read(weights.data)), 0U);
  EXPECT_EQ(file_calls::bytes_written() + dev.stats().paging.host_bytes, 0U);
  for (const access& change : std::vector<access>{
           write(weights.data), use(weights.data), overwrite(weights.data, {1, 1}),
           write(weights.all), use(weights.all), overwrite(weights.data), overwrite(weights.all)}) {
    EXPECT_EQ(saved_after(change), unit);
    EXPECT_EQ(saved_after(read(weights.data)), 0U);
    EXPECT_EQ(saved_after(read(weights.all)), 0U);
  }
}

TEST_P(paging, zeros_that_were_only_read_are_not_saved) {
  start(1);
  const region all = dev.make_region("model");
  const buffer table = all.allocate(unit);
  touch(s1, read(table));
  EXPECT_EQ(all.evict().get(), unit);
  EXPECT_EQ(all.stats().saved_bytes, 0U);
  EXPECT_EQ(contents(s1, table), bytes(unit, 0));
}

TEST_P(paging, what_is_overwritten_whole_is_not_loaded_first) {
  start(1);
  model weights = on_file("model", 1);
  s1.fill(weights.data, 2);
  weights.all.evict().get();
  s1.fill(weights.data, 3);
  EXPECT_EQ(contents(s1, weights.data), bytes(unit, 3));
  EXPECT_EQ(weights.all.stats().loaded_bytes, 0U);
}

TEST_P(paging, an_overwrite_beside_a_read_of_the_same_buffer_loads_it) {
  start(2);
  model weights = on_file("model", 1);
  buffer out = s1.allocate(unit);
  s1.submit([](task& t, auto, auto from, auto to) { copy_bytes(t, from, to); },
            overwrite(weights.data), read(weights.data), overwrite(out));
  EXPECT_TRUE(has_pattern(out, 1));
}

TEST_P(paging, discarded_buffers_fail_until_each_is_overwritten_whole) {
  start(10);
  const region scratch = dev.make_region("scratch", {.on_eviction = eviction::discard});
  std::vector<buffer> all;
  for (int index = 0; index < 10; ++index)
    s1.fill(all.emplace_back(scratch.allocate(index % 2 == 0 ? unit : kib)), 0xff);
  EXPECT_EQ(scratch.evict().get(), 5 * (unit + kib));
  EXPECT_EQ(scratch.stats().saved_bytes, 0U);

  for (std::uint8_t index = 0; index < 9; ++index)
    s1.fill(all[index], index);
  EXPECT_ERROR(s1.fill(overwrite(all[9], {0, kib - 1}), 9).sync().get(), contents_lost, "scratch");
  for (std::uint8_t index = 0; index < 9; ++index)
    EXPECT_EQ(contents(s2, all[index]), bytes(all[index].size(), index));

  future<bytes> last = s2.download<std::uint8_t>(all[9]);
  last.wait();
  ASSERT_NE(last.error(), nullptr);
  EXPECT_EQ(last.error()->root_code(), errc::contents_lost);
  EXPECT_THAT(last.error()->what(), ::testing::HasSubstr("scratch"));
}

TEST_P(paging, every_access_to_discarded_contents_fails) {
  start(1);
  model scratch = changed("scratch", 1, {.on_eviction = eviction::discard});
  for (const access& declared :
       std::vector<access>{read(scratch.data), use(scratch.data), write(scratch.data),
                           read(scratch.all), use(scratch.all), write(scratch.all)}) {
    scratch.all.evict().get();
    const mark refused = s1.submit([](task&) { ADD_FAILURE(); }, std::span{&declared, 1});
    EXPECT_ERROR(refused.sync().get(), contents_lost, "scratch");
    touch(s1, overwrite(scratch.all));
    s1.upload(write(scratch.data), pattern(2));
    EXPECT_TRUE(has_pattern(scratch.data, 2));
  }
}

TEST_P(paging, a_discarding_region_loses_only_what_has_changed) {
  start(2);
  model scratch = on_file("scratch", 1, {.on_eviction = eviction::discard});
  buffer lost = scratch.all.allocate(unit);
  touch(s1, read(scratch.data), write(lost));
  EXPECT_EQ(scratch.all.evict().get(), 2 * unit);
  scratch.all.restore().get();
  EXPECT_EQ(scratch.all.stats().resident_bytes, unit);
  EXPECT_TRUE(has_pattern(scratch.data, 1));
  EXPECT_ERROR(contents(s1, lost), contents_lost, "scratch");
}

TEST_P(paging, an_overwrite_that_is_skipped_does_not_bring_lost_contents_back) {
  start(1);
  model scratch = changed("scratch", 1, {.on_eviction = eviction::discard});
  scratch.all.evict().get();
  const mark skipped =
      touch(s1, {.deadline = std::chrono::steady_clock::now()}, overwrite(scratch.data));
  EXPECT_ERROR(skipped.sync().get(), timed_out, "");
  EXPECT_ERROR(touch(s1, use(scratch.data)).sync().get(), contents_lost, "scratch");
}

TEST_P(paging, each_eviction_is_listed_with_its_bytes_and_who_forced_it) {
  start(1);
  const auto before = std::chrono::system_clock::now();
  const model first = changed("first", 1);
  const model second = on_file("second", 2);
  touch(s1, {.name = "decode"}, read(second.data)).sync().get();
  second.all.evict().get();

  const std::vector<eviction_info> listed = dev.evictions();
  ASSERT_EQ(listed.size(), 2U);
  EXPECT_EQ(listed[0].region, "first");
  EXPECT_EQ(listed[0].bytes, unit);
  EXPECT_THAT(listed[0].forced_by, ::testing::ContainsRegex("\"decode\".*\"second\""));
  EXPECT_GE(listed[0].at, before);
  EXPECT_EQ(listed[1].region, "second");
  EXPECT_EQ(dev.stats().paging.evictions, 2U);
  EXPECT_EQ(dev.stats().paging.evicted_bytes, 2 * unit);
}

TEST_P(paging, only_the_latest_evictions_are_listed_and_the_totals_outlast_their_regions) {
  start(1);
  for (const int count : {7, 1023}) {
    const region all = dev.make_region(count == 7 ? "early" : "late");
    const buffer zeros = all.allocate(1);
    for (int round = 0; round < count; ++round) {
      all.restore().get();
      all.evict();
    }
    all.evict().get();
  }
  const std::vector<eviction_info> listed = dev.evictions();
  ASSERT_EQ(listed.size(), 1024U);
  EXPECT_EQ(listed[0].region, "early");
  EXPECT_EQ(listed[1].region, "late");
  EXPECT_EQ(dev.stats().paging.evictions, 1030U);
}

} // namespace
} // namespace troupe::testing
