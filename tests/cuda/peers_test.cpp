// Copies and waits between two GPUs.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

namespace troupe::testing {
namespace {

class peers : public cuda_backend {
protected:
  void start(config settings = {}) {
    first = open("cuda:0", std::move(settings)).make_stream();
    second = rt->device("cuda:1").make_stream();
  }

  /// Pushes and then pulls, through memory that is mapped before and after the first copy.
  void copy_there_and_back() const {
    const buffer source = filled(first, kib, 1);
    buffer there = second.allocate(kib);
    first.copy(there, source);
    await_issue(first);
    buffer back = first.allocate(8 * mib);
    second.copy(back, there);
    EXPECT_EQ(first.download(read<std::uint8_t>(back, {0, kib})).get(), bytes(kib, 1));
  }

  stream first;
  stream second;
};

TEST_F(peers, copy_directly_where_there_is_a_path_and_through_the_host_elsewhere) {
  for (const bool path : {true, false}) {
    for (const bool paged : {true, false}) {
      reset_simulator({.peer_access = path});
      start({.virtual_memory = paged});
      copy_there_and_back();
      EXPECT_EQ(sim::peer_copies(), path ? sim::peer_traffic{.direct = 2} //
                                         : sim::peer_traffic{.staged = 2});
      rt.reset();
      expect_simulator_clean();
    }
  }
}

TEST_F(peers, a_grant_opens_old_and_new_memory_to_the_hosts_kernels_both_ways) {
  for (const bool paged : {true, false}) {
    start({.virtual_memory = paged});
    const buffer earlier = first.allocate(kib);
    first.device().grant_peer(second.device());
    const buffer later = first.allocate(8 * mib);
    const buffer far = second.allocate(kib);
    for (const buffer* target : {&earlier, &later, &far}) {
      const bool is_far = target == &far;
      const host_stream host{cudaStreamNonBlocking, is_far ? 0 : 1};
      host.fill(target->data(), 5, kib);
      EXPECT_EQ(cudaStreamSynchronize(host.native), cudaSuccess);
      EXPECT_EQ((is_far ? second : first).download(read<std::uint8_t>(*target, {0, kib})).get(),
                bytes(kib, 5));
    }
  }
}

TEST_F(peers, a_grant_is_refused_where_there_is_no_path) {
  reset_simulator({.peer_access = false});
  start();
  EXPECT_ERROR(first.device().grant_peer(second.device()), not_supported, "no direct path");
  EXPECT_ERROR(first.device().grant_peer(first.device()), invalid_argument, "another device");
  EXPECT_ERROR(first.device().grant_peer(rt->device("cpu")), invalid_argument, "of its kind");
}

TEST_F(peers, pages_are_fit_for_rdma_and_export_unless_the_driver_has_no_such_pages) {
  for (const auto pages : {sim::settings::offered, sim::settings::absent, sim::settings::refused}) {
    reset_simulator({.shareable_pages = pages});
    start();
    (void)std::array{first.allocate(4 * mib), first.allocate(4 * mib)};
    EXPECT_EQ(sim::in_use(0).shareable_bytes, pages == sim::settings::offered ? 8 * mib : 0);
    EXPECT_EQ(sim::calls("cuMemCreate"), pages == sim::settings::refused ? 3U : 2U);
    rt.reset();
    expect_simulator_clean();
  }
}

TEST_F(peers, a_path_that_the_host_has_opened_already_is_no_error) {
  cudaSetDevice(0);
  ASSERT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaSuccess);
  start();
  copy_there_and_back();
  EXPECT_EQ(sim::peer_copies().direct, 2U);
}

TEST_F(peers, a_path_that_cannot_be_opened_still_copies) {
  start();
  sim::fail_call("cudaDeviceEnablePeerAccess", cudaErrorTooManyPeers);
  copy_there_and_back();
  EXPECT_GT(sim::peer_copies().staged, 0U);
}

TEST_F(peers, a_copy_is_ordered_and_keeps_its_memory_on_both_devices) {
  start();
  sim::pause();
  buffer source = filled(first, kib, 1);
  buffer target = filled(second, kib, 0);
  const stream courier = second.device().make_stream();
  courier.copy(target, source);
  source = {};
  const buffer next = filled(first, kib, 2);
  future<bytes> seen = second.download<std::uint8_t>(target);
  await_issue(first);
  await_issue(second);
  sim::resume();
  EXPECT_EQ(seen.get(), bytes(kib, 1));
}

TEST_F(peers, a_wait_for_the_other_device_is_left_to_the_device) {
  start();
  sim::hold(first.native());
  buffer data = first.allocate(kib);
  const mark waited = second.wait(first.fill(data, 1));
  await_issue(second);
  EXPECT_EQ(sim::calls("cudaStreamWaitEvent"), 1U);
  EXPECT_FALSE(waited.finished());
  sim::release(first.native());
  waited.sync().get();
}

TEST_F(peers, a_lost_device_fails_what_was_copied_from_it_and_nothing_else) {
  start({.log_level = log_level::off});
  sim::hold(first.native());
  const buffer source = filled(first, kib, 1);
  buffer target = second.allocate(kib);
  second.copy(target, source);
  await_issue(second);
  sim::raise_fault(0);
  EXPECT_ERROR(contents(second, target), dependency_failed, "cuda:0 is lost");
  EXPECT_EQ(contents(second, filled(second, kib, 2)), bytes(kib, 2));
}

TEST_F(peers, a_stream_of_neither_device_cannot_copy_between_them) {
  reset_simulator({.device_count = 3});
  start();
  const buffer source = first.allocate(kib);
  buffer target = second.allocate(kib);
  EXPECT_ERROR(rt->device("cuda:2").make_stream().copy(target, source), not_supported, "cuda:2");
}

} // namespace
} // namespace troupe::testing
