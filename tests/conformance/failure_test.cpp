#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

void explode(task&) {
  throw std::range_error{"bad batch"};
}

TEST_P(conformance, a_failed_task_fails_its_readers_with_the_first_cause_and_nothing_else) {
  const buffer input = filled(s1, kib, 1);
  buffer output = s1.allocate(kib);
  buffer derived = s2.allocate(kib);
  const mark failed = s1.submit(explode, read(input), overwrite(output));
  bool ran = false;
  s2.submit([&](task&) { ran = true; }, read(output), overwrite(derived));

  future<bytes> seen = s1.download<std::uint8_t>(derived);
  seen.wait();
  ASSERT_NE(seen.error(), nullptr);
  EXPECT_THROW(std::rethrow_exception(seen.error()->cause()), std::range_error);
  EXPECT_ERROR(seen.get(), dependency_failed, "bad batch");
  EXPECT_ERROR(failed.sync().get(), task_failed, "bad batch");
  EXPECT_ERROR(output.idle().get(), task_failed, "bad batch");
  EXPECT_FALSE(ran);

  EXPECT_EQ(contents(s1, input), bytes(kib, 1));
  EXPECT_NO_THROW(s2.wait(failed).sync().get());
  EXPECT_NO_THROW(s2.submit([](task&) {}, use(output)).sync().get());
  EXPECT_NO_THROW(dev.sync().get());
}

TEST_P(conformance, only_a_whole_overwrite_or_a_new_allocation_clears_a_failure) {
  buffer data = s1.allocate(kib);
  s1.submit(explode, overwrite(data));
  s2.fill(overwrite(data, {0, 1}), 1);
  s2.upload(data, bytes(kib - 1, 1));
  EXPECT_ERROR(contents(s1, data), dependency_failed, "bad batch");
  s2.fill(data, 2);
  EXPECT_EQ(contents(s1, data), bytes(kib, 2));

  s1.submit(explode, overwrite(data));
  settle();
  const void* address = data.data();
  data = {};
  data = s1.allocate(kib);
  EXPECT_EQ(data.data(), address);
  EXPECT_NO_THROW(s2.submit([](task&) {}, read(data)).sync().get());
}

TEST_P(conformance, a_skipped_command_still_waits_for_what_came_before) {
  buffer poisoned = s1.allocate(kib);
  buffer data = filled(s1, kib, 1);
  s1.submit(explode, overwrite(poisoned));
  const hold held{s2};
  future<bytes> seen = s2.download<std::uint8_t>(data);
  s1.copy(data, poisoned);
  s1.fill(data, 2); // Ordered after the download only through the skipped copy.
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 1));
  EXPECT_EQ(contents(s2, data), bytes(kib, 2));
}

TEST_P(conformance, a_future_stays_with_its_owner_under_on_ready) {
  const hold held{s1};
  const gate woken;
  future<void> done = s1.sync();
  done.on_ready([woken] { woken.open(); });
  EXPECT_ERROR(done.then([](future<void>) {}), invalid_argument, "has a continuation");
  EXPECT_TRUE(done.cancel());
  woken.wait();
  EXPECT_ERROR(done.get(), cancelled, "");
}

TEST_P(conformance, a_continuation_that_throws_is_logged_and_stops_no_other) {
  std::string logged;
  start({.log_sink = [&](log_level level, std::string_view line) {
    EXPECT_EQ(level, log_level::error);
    logged = line;
  }});
  const gate next_ran;
  s1.sync().then([](future<void>) { throw 42; }); // NOLINT(misc-throw-by-value-catch-by-reference)
  s1.sync().then([next_ran](future<void>) { next_ran.open(); });
  next_ran.wait();
  EXPECT_THAT(logged, ::testing::HasSubstr("not a std::exception"));
  stop();
}

} // namespace
} // namespace troupe::testing
