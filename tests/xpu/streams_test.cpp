// Copies, waits, faults and the host's streams.

#include "tests/xpu/fixture.hpp"

#include <cerrno>

namespace troupe::testing {
namespace {

bytes counting(std::size_t count) {
  bytes made(count);
  for (std::size_t index = 0; index < count; ++index)
    made[index] = static_cast<std::uint8_t>(index % 251);
  return made;
}

/// The call in which troupe sleeps until a kernel has finished.
const char* wait_of(generation cards) {
  return cards == generation::kl1 ? "xpu_wait" : "xpu_event_wait";
}

TEST_P(each_xpu, copies_in_every_direction_come_after_the_kernels_before_them) {
  const device card = open(GetParam());
  const stream queue = card.make_stream();
  std::array chain{queue.allocate(kib), queue.allocate(kib), card.allocate_pinned(kib),
                   card.allocate_pinned(kib), queue.allocate(kib)};
  for (std::size_t link = 0; link + 1 < chain.size(); ++link) {
    const auto value = static_cast<std::uint8_t>(link + 1);
    const hold held{queue};
    queue.submit([value](task& t, view<std::byte> to) { launch_fill(t, to.data(), value, kib); },
                 overwrite(chain.at(link)));
    queue.copy(chain.at(link + 1), chain.at(link));
    future<bytes> seen = queue.download<std::uint8_t>(chain.at(link + 1));
    held.release();
    EXPECT_EQ(seen.get(), bytes(kib, value)) << link;
  }
  EXPECT_EQ(sim::calls("xpu_memcpy") == 0, GetParam() == generation::kl3);
}

TEST_P(each_xpu, a_fill_of_any_size_sets_just_its_range) {
  const stream queue = open(GetParam()).make_stream();
  for (const std::size_t size : {1U, 1023U, 1024U, 1025U, 4096U, 100'003U}) {
    buffer data = filled(queue, size + 2, 255);
    queue.fill(write(data, {1, size}), 3);
    bytes expected(size + 2, 3);
    expected.front() = expected.back() = 255;
    EXPECT_TRUE(contents(queue, data) == expected) << size;
  }
}

TEST_P(each_xpu, raw_pointers_are_copied_to_and_from) {
  const device card = open(GetParam());
  const stream queue = card.make_stream();
  void* raw = nullptr;
  ASSERT_EQ(xpu_set_device(0) + xpu_malloc(&raw, kib, XPU_MEM_MAIN), 0);
  bytes source = counting(kib);
  bytes target(kib);
  buffer on_card = card.wrap(raw, kib, [raw] { EXPECT_EQ(xpu_free(raw), 0); });
  buffer back = rt->device("cpu").wrap(target.data(), kib);
  queue.copy(on_card, rt->device("cpu").wrap(source.data(), kib));
  queue.copy(back, on_card);
  queue.sync().get();
  EXPECT_EQ(target, source);
}

TEST_P(each_xpu, copies_between_cards_with_or_without_a_path) {
  const bytes source = counting(9 * mib + 1);
  for (const bool path : {true, false}) {
    const stream here = open(GetParam(), {}, {.peer_access = path}).make_stream();
    const stream there = rt->device("xpu:1").make_stream();
    buffer first = here.allocate(source.size());
    buffer second = there.allocate(source.size());
    buffer third = here.allocate(source.size());
    here.upload(first, source);
    const hold held{here};
    here.submit([](task& t, view<std::byte> to) { launch_fill(t, to.data(), 0, 1); }, write(first));
    here.copy(second, first);
    there.copy(third, second);
    held.release();
    EXPECT_TRUE(contents(here, third) == source);
    if (GetParam() == generation::kl3) { // It has no other use for this call.
      EXPECT_EQ(sim::calls("xpu_memcpy") == 0, path);
    }
    TearDown();
  }
}

TEST_P(each_xpu, only_streams_of_one_card_wait_for_each_others_events) {
  const device card = open(GetParam());
  const stream first = card.make_stream();
  const stream second = card.make_stream();
  const hold held{first};
  const mark earlier = first.submit([](task&) {});
  const mark far = rt->device("xpu:1").make_stream().wait(earlier);
  const mark near = second.wait(earlier);
  if (GetParam() != generation::kl1)
    second.run([](task&) {});
  EXPECT_FALSE(near.finished() || far.finished());
  held.release();
  near.sync().get();
  far.sync().get();
  EXPECT_EQ(sim::calls("xpu_stream_wait_event"), GetParam() == generation::kl1 ? 0U : 1U);
}

TEST_P(each_xpu, a_kernel_may_outlast_the_drivers_timeout_and_signals) {
  const device card = open(GetParam());
  const stream queue = card.make_stream();
  for (const int code : {sim::xpu::timeout, EINTR, sim::xpu::timeout})
    sim::fail_call(wait_of(GetParam()), code);
  const hold held{queue};
  future<void> done = queue.sync();
  sim::await_calls(wait_of(GetParam()), 4);
  EXPECT_FALSE(done.ready());
  held.release();
  done.get();
  EXPECT_EQ(card.health(), device_health::serving);
}

TEST_P(each_xpu, a_stream_that_has_failed_with_a_timeout_is_not_waited_for_for_ever) {
  const stream queue = open(GetParam(), {.log_level = log_level::off}).make_stream();
  sim::xpu::fail_stream(queue.native(), sim::xpu::timeout);
  EXPECT_ERROR(queue.submit([](task&) {}).sync().get(), device_lost, "xpu_wait: XPUERR_TIMEOUT");
}

TEST_P(each_xpu, a_failed_stream_loses_its_card_whose_other_work_keeps_its_memory) {
  const device card = open(GetParam(), {.log_level = log_level::off});
  const stream failing = card.make_stream();
  const stream busy = card.make_stream();
  const gate launched;
  const gate finish;
  buffer data = busy.allocate(4 * mib);
  const mark working = busy.submit(
      [=](task& t, view<std::byte> to) {
        launch_wait(t, finish);
        launch_fill(t, to.data(), 1, kib);
        launched.open();
      },
      overwrite(data));
  launched.wait();
  sim::await_calls(wait_of(GetParam()), 1);
  data = {};

  sim::xpu::fail_stream(failing.native());
  EXPECT_ERROR(failing.submit([](task&) {}).sync().get(), device_lost,
               "xpu_wait: XPUERR_KEXCEPTION (-714)");
  EXPECT_EQ(card.trim().get(), 0U);
  EXPECT_FALSE(working.finished());
  finish.open();

  const stream other = rt->device("xpu:1").make_stream();
  EXPECT_EQ(contents(other, filled(other, kib, 2)), bytes(kib, 2));
}

TEST_P(each_xpu, adopts_the_hosts_streams_and_the_default_one) {
  const device card = open(GetParam());
  const stream own = card.make_stream();
  XPUStream made = hosts_stream();
  for (XPUStream native : {made, XPUStream{}}) {
    stream adopted = card.adopt_stream(native);
    EXPECT_EQ(adopted.native(), native);
    EXPECT_EQ(card.adopt_stream(native), adopted);
    EXPECT_EQ(card.find_stream(native), adopted);

    buffer data = filled(own, kib, 1);
    adopted.record(write(data));
    sim::xpu::launch_fill(native, data.data(), 2, kib);
    EXPECT_EQ(contents(own, data), bytes(kib, 2));
    adopted.close().get();
    EXPECT_FALSE(card.find_stream(native));
  }
  EXPECT_EQ(xpu_stream_destroy(made), 0);
}

TEST_P(each_xpu, dropping_an_adopted_stream_does_not_wait_for_its_kernels) {
  const device card = open(GetParam());
  XPUStream native = hosts_stream();
  stream adopted = card.adopt_stream(native);
  sim::hold(native);
  sim::xpu::launch_call(native, [] {});
  future<void> closed = adopted.close();
  sim::release(native);
  closed.get();
  EXPECT_EQ(xpu_stream_destroy(native), 0);
}

TEST_F(xpu_backend, a_stream_that_is_open_on_another_card_is_refused) {
  const device first = open(generation::kl2);
  const device second = rt->device("xpu:1");
  stream own = first.make_stream();
  const stream default_of_first = first.adopt_stream(nullptr);
  void* const handle = own.native();
  EXPECT_ERROR(second.adopt_stream(handle), invalid_argument, "belongs to another device");
  EXPECT_NE(second.adopt_stream(nullptr), default_of_first);

  own.close().get();
  XPUStream reused = hosts_stream(1);
  ASSERT_EQ(reused, handle);
  second.adopt_stream(reused).close().get();
  EXPECT_EQ(xpu_stream_destroy(reused), 0);
}

} // namespace
} // namespace troupe::testing
