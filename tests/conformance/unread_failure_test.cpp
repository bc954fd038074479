// A failure that no mark or reader reports goes to the next sync.

#include "tests/conformance/conformance.hpp"

#include <atomic>

namespace troupe::testing {
namespace {

void reject_batch(task&) {
  throw std::range_error{"bad batch"};
}

TEST_P(conformance, an_unread_failure_is_logged_and_fails_the_next_sync_once) {
  const auto logged = std::make_shared<std::atomic<int>>(0);
  start({.log_sink = [logged](log_level, std::string_view line) {
    *logged += line.find("bad batch") != std::string_view::npos ? 1 : 0;
  }});
  s1.submit(reject_batch);
  s1.wait({}).sync().get();
  EXPECT_EQ(*logged, 1);
  EXPECT_NO_THROW(s2.sync().get());

  future<void> synced = s1.sync();
  synced.wait();
  ASSERT_NE(synced.error(), nullptr);
  EXPECT_THROW(std::rethrow_exception(synced.error()->cause()), std::range_error);
  EXPECT_ERROR(synced.get(), task_failed, "bad batch");
  EXPECT_NO_THROW(s1.sync().get());
  EXPECT_NO_THROW(dev.sync().get());

  for (int count = 0; count < 100; ++count)
    s1.submit(reject_batch);
  EXPECT_ERROR(dev.sync().get(), task_failed, "other failures");
  EXPECT_NO_THROW(s1.sync().get());
  EXPECT_EQ(*logged, 101);
}

TEST_P(conformance, a_failure_reaches_sync_only_when_its_last_mark_goes_unread) {
  mark first = s1.submit(reject_batch);
  mark copy = first;
  first = {};
  EXPECT_NO_THROW(s1.sync().get());
  copy = {};
  EXPECT_ERROR(s1.sync().get(), task_failed, "bad batch");

  EXPECT_ERROR(s1.submit(reject_batch).sync().get(), task_failed, "bad batch");
  EXPECT_THROW(s1.run(reject_batch), std::range_error);
  EXPECT_NO_THROW(dev.sync().get());
}

TEST_P(conformance, a_reader_that_reports_a_failure_spares_the_sync) {
  buffer output = s1.allocate(kib);
  buffer derived = s2.allocate(kib);
  for (int round = 0; round < 2; ++round) {
    s1.submit(reject_batch, overwrite(output));
    EXPECT_NO_THROW(s1.sync().get()); // The buffer can still tell of it.
    s2.submit([](task&) {}, read(output), overwrite(derived));
    if (round == 0)
      EXPECT_ERROR(contents(s2, derived), dependency_failed, "bad batch");
    else
      EXPECT_ERROR(output.idle().get(), task_failed, "bad batch");
  }
  output = {};
  derived = {};
  EXPECT_NO_THROW(dev.sync().get());
}

TEST_P(conformance, a_failure_reaches_sync_when_its_output_is_overwritten_or_dropped_unread) {
  buffer output = s1.allocate(kib);
  s1.submit(reject_batch, overwrite(output));
  s1.fill(output, 1);
  EXPECT_ERROR(s1.sync().get(), task_failed, "bad batch");
  s1.submit(reject_batch, overwrite(output));
  output = {};
  EXPECT_ERROR(s1.sync().get(), task_failed, "bad batch");
}

TEST_P(conformance, a_failure_whose_readers_go_unread_fails_one_sync_of_either_stream) {
  for (int round = 0; round < 40; ++round) { // More than the stream that is spared keeps.
    const stream& asked = round < 39 ? s1 : s2;
    buffer output = s1.allocate(kib);
    s1.submit(reject_batch, overwrite(output));
    mark reader = s2.submit([](task&) {}, read(output));
    output = {};
    s2.wait({}).sync().get();
    reader = {};
    EXPECT_ERROR(asked.sync().get(), task_failed, "bad batch (no mark or reader reported this)");
    if (round == 39) {
      EXPECT_NO_THROW(s1.sync().get());
    }
  }
}

TEST_P(conformance, a_future_that_is_dropped_or_cancelled_has_not_read_the_failure) {
  buffer output = s1.allocate(kib);
  const gate go;
  s1.submit([go](task&) { go.wait(); });
  future<void> cancelled = s1.submit(reject_batch, overwrite(output)).sync();
  cancelled.cancel();
  (void)s1.download(output);
  (void)output.idle();
  output = {};
  go.open();
  s1.wait({}).sync().get();
  EXPECT_ERROR(s1.sync().get(), task_failed, "bad batch");

  future<void> only_awaited = s1.submit(reject_batch).sync();
  s1.wait({}).sync().get();
  EXPECT_NO_THROW(s1.sync().get());
  only_awaited = {};
  EXPECT_ERROR(s1.sync().get(), task_failed, "bad batch");
}

TEST_P(conformance, a_skip_that_the_caller_asked_for_fails_no_sync) {
  buffer output = s1.allocate(kib);
  const std::stop_source stopper;
  const std::stop_token stop = stopper.get_token();
  s1.submit({.stop = &stop}, [&](task& t) {
    stopper.request_stop();
    if (t.stop_requested())
      throw std::runtime_error{"given up"};
  });
  s1.submit({.stop = &stop}, reject_batch, overwrite(output));
  s1.submit({.deadline = std::chrono::steady_clock::now()}, reject_batch);
  s2.submit([](task&) {}, read(output));
  output = {};
  EXPECT_NO_THROW(dev.sync().get());
}

TEST_P(conformance, a_closed_streams_unread_failure_goes_to_its_device_and_not_to_its_successor) {
  mark late = s1.submit(reject_batch);
  s1.submit(reject_batch);
  s1.close().get();
  s1 = dev.make_stream();
  s2 = dev.make_stream();
  late = {};
  EXPECT_NO_THROW(s1.sync().get());
  EXPECT_NO_THROW(s2.sync().get());
  EXPECT_ERROR(dev.sync().get(), task_failed, "other failures");
}

} // namespace
} // namespace troupe::testing
