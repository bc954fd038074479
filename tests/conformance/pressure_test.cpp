#include "tests/conformance/conformance.hpp"

#include <limits>

namespace troupe::testing {
namespace {

TEST_P(conformance, small_survivors_do_not_pin_down_a_large_free_block) {
  start({.limit = 1024 * mib});
  (void)s1.allocate(704 * mib);
  std::vector<buffer> survivors;
  survivors.reserve(30);
  for (int count = 0; count < 30; ++count)
    survivors.push_back(s1.allocate(2 * mib));
  EXPECT_EQ(s1.allocate(704 * mib).size(), 704 * mib);
}

TEST_P(conformance, trim_leaves_little_more_than_the_live_bytes) {
  const buffer weights = filled(s1, 6 * mib, 9);
  (void)s1.allocate(256 * mib);
  for (int request = 0; request < 20; ++request)
    (void)filled(s1, 4 * kib, 1);
  const buffer latest = s1.allocate(4 * kib);
  settle();

  const std::size_t before = dev.stats().reserved_bytes;
  const std::size_t freed = dev.trim().get();
  EXPECT_EQ(dev.stats().reserved_bytes, 8 * mib);
  EXPECT_EQ(freed, before - 8 * mib);
  EXPECT_EQ(contents(s2, weights), bytes(6 * mib, 9));
}

TEST_P(conformance, trimming_a_stream_leaves_the_others_their_caches) {
  (void)std::array{s1.allocate(4 * mib), s2.allocate(6 * mib)};
  EXPECT_EQ(s1.trim().get(), 4 * mib);
  EXPECT_EQ(dev.stats().cached_bytes, 6 * mib);
  EXPECT_EQ(s1.trim().get(), 0U);
}

TEST_P(conformance, trim_spares_memory_that_queued_work_will_touch) {
  const hold held{s1};
  (void)filled(s1, 4 * mib, 1);
  EXPECT_EQ(dev.trim().get(), 0U);
  held.release();
  settle();
  EXPECT_EQ(dev.trim().get(), 4 * mib);
}

TEST_P(conformance, one_impossible_request_fails_alone) {
  start({.limit = 32 * mib});
  std::vector<buffer> outputs;
  std::vector<mark> requests;
  for (std::uint8_t request = 0; request < 20; ++request) {
    outputs.push_back(s1.allocate(kib));
    requests.push_back(s1.submit(
        [request](task& t, view<std::byte> out) {
          launch_fill(t, t.temporary(kib), 0, kib);
          (void)t.temporary(request == 7 ? 33 * mib : kib);
          launch_fill(t, out.data(), request, out.size());
        },
        overwrite(outputs.back())));
  }
  EXPECT_ERROR(s2.allocate(33 * mib), out_of_memory, "33.00 MiB");
  EXPECT_ERROR(requests[7].sync().get(), task_failed, "more than the limit");
  for (std::uint8_t request = 0; request < 20; ++request) {
    if (request != 7) {
      EXPECT_EQ(contents(s2, outputs[request]), bytes(kib, request));
    }
  }
  settle();
  EXPECT_EQ(dev.stats().live_bytes, 20 * kib);
}

TEST_P(conformance, a_failure_names_its_task_and_keeps_the_first_code) {
  const budget tenant = dev.make_budget("tenant", mib);
  const stream decode = dev.make_stream({.name = "decode"});
  const auto failure_of_second_reader = [&](const task_options& options, auto body) {
    buffer first = decode.allocate(kib);
    buffer second = s1.allocate(kib);
    decode.submit(options, body, overwrite(first));
    s1.copy(second, first);
    const future<bytes> seen = s2.download<std::uint8_t>(second);
    seen.wait();
    EXPECT_EQ(seen.error()->code(), errc::dependency_failed);
    EXPECT_THAT(seen.error()->what(),
                ::testing::HasSubstr("the task \"attend\" of the stream \"decode\" on "));
    return seen.error()->root_code();
  };
  const task_options named{.budget = &tenant, .name = "attend"};
  const auto nothing = [](task&) {};
  EXPECT_EQ(failure_of_second_reader(named, [](task& t) { (void)t.temporary(2 * mib); }),
            errc::over_budget);
  EXPECT_EQ(failure_of_second_reader(named, [](task&) { throw std::bad_alloc{}; }),
            errc::out_of_memory);
  EXPECT_EQ(failure_of_second_reader(named, [](task&) { throw std::runtime_error{"its own"}; }),
            errc::task_failed);
  EXPECT_EQ(failure_of_second_reader({.deadline = {}, .name = "attend"}, nothing), errc::timed_out);
  EXPECT_EQ(error(errc::queue_full, "").root_code(), errc::queue_full);
}

TEST_P(conformance, sizes_that_would_wrap_round_are_refused) {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  start({.limit = most});
  (void)s1.allocate(kib);
  const device_stats before = dev.stats();
  for (const std::size_t size : {most, most - 3, most - 510}) {
    EXPECT_ERROR(s1.allocate(size), out_of_memory, "16.00 EiB");
    EXPECT_ERROR(s1.allocator().allocate(size), out_of_memory, "16.00 EiB");
    EXPECT_ERROR(dev.allocate_pinned(size), out_of_memory, "16.00 EiB");
    EXPECT_FALSE(s1.try_allocate(size));
  }
  EXPECT_EQ(dev.stats().live_bytes, 0U);
  EXPECT_EQ(dev.stats().reserved_bytes, before.reserved_bytes);
  EXPECT_EQ(dev.stats().driver_calls, before.driver_calls);

  const buffer first = filled(s1, kib, 1);
  const buffer second = filled(s1, kib, 2);
  EXPECT_EQ(contents(s1, first), bytes(kib, 1));
  EXPECT_EQ(contents(s1, second), bytes(kib, 2));
}

TEST_P(conformance, the_limit_holds_and_the_error_gives_the_numbers) {
  start({.limit = 16 * mib});
  const buffer kept = s1.allocate(12 * mib);
  EXPECT_ERROR(s2.allocate(6 * mib), out_of_memory, "limit 16.00 MiB, live 12.00 MiB");
  EXPECT_ERROR(s2.allocate(6 * mib), out_of_memory, "6.00 MiB on " + to_string(dev.place()));
  EXPECT_EQ(s2.allocate(4 * mib).size(), 4 * mib);
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 16 * mib);
}

TEST_P(conformance, a_limit_below_one_page_can_be_used) {
  start({.limit = 64 * kib});
  const buffer all = filled(s1, 64 * kib, 3);
  EXPECT_EQ(contents(s2, all), bytes(64 * kib, 3));
  EXPECT_FALSE(s1.try_allocate(1));
}

TEST_P(conformance, idle_memory_moves_to_the_stream_that_needs_it) {
  start({.limit = 16 * mib});
  for (int round = 0; round < 4; ++round) {
    (void)filled(round % 2 == 0 ? s1 : s2, 14 * mib, 1);
    dev.sync().get();
  }
  EXPECT_LE(dev.stats().peak_reserved_bytes, 16 * mib);
}

TEST_P(conformance, the_last_free_bytes_serve_any_stream) {
  start({.limit = 512 * mib});
  const buffer most = s1.allocate(510 * mib);
  const buffer little = s1.allocate(kib);
  const buffer borrowed = filled(s2, 1536 * kib, 4);
  EXPECT_EQ(borrowed.stream(), s2);
  EXPECT_EQ(contents(s1, borrowed), bytes(1536 * kib, 4));
}

TEST_P(conformance, allocate_refuses_to_wait_for_queued_work) {
  start({.limit = 16 * mib});
  const hold held{s1};
  (void)filled(s1, 12 * mib, 1);
  EXPECT_ERROR(s2.allocate(12 * mib), would_block, "queued work");
  EXPECT_FALSE(s2.try_allocate(12 * mib));
  held.release();
  s1.sync().get();
  EXPECT_TRUE(s2.try_allocate(12 * mib));
}

TEST_P(conformance, work_that_finishes_during_a_request_never_makes_it_out_of_memory) {
  start({.limit = 16 * mib});
  for (int round = 0; round < 500; ++round) {
    const stream& on = round % 2 == 0 ? s1 : s2;
    buffer block;
    try {
      block = on.allocate(12 * mib);
    } catch (const error& why) {
      ASSERT_EQ(why.code(), errc::would_block) << why.what();
      dev.sync().get();
      block = on.allocate(12 * mib);
    }
    on.fill(write(block, {0, kib}), 1);
  }
}

TEST_P(conformance, idle_memory_serves_at_once_while_an_unrelated_stream_is_busy) {
  start({.limit = 64 * mib, .pinned_limit = 64 * mib});
  (void)s1.allocate(64 * mib);
  (void)dev.allocate_pinned(64 * mib);
  const hold held{dev.make_stream()};
  EXPECT_TRUE(s2.try_allocate(32 * mib));
  EXPECT_TRUE(s1.try_allocate(64 * mib));
  EXPECT_NO_THROW((void)dev.allocate_pinned(kib));
}

TEST_P(conformance, a_running_tasks_temporary_makes_others_wait_rather_than_give_up) {
  start({.limit = 64 * mib});
  const gate taken;
  const gate finish;
  s1.submit([taken, finish](task& t) {
    (void)t.temporary(48 * mib);
    EXPECT_ERROR(t.temporary(32 * mib), out_of_memory, "beside the live buffers");
    taken.open();
    finish.wait();
  });
  taken.wait();
  EXPECT_ERROR(s2.allocate(32 * mib), would_block, "queued work");
  finish.open();
  s1.sync().get();
  EXPECT_TRUE(s2.try_allocate(32 * mib));
}

} // namespace
} // namespace troupe::testing
