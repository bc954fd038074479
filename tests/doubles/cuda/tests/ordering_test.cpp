#include "tests/doubles/cuda/tests/fixture.hpp"

namespace troupe::sim {
namespace {

class ordering : public fixture {
protected:
  void SetUp() override {
    start();
    block = allocate(256);
  }

  char* block = nullptr;
};

TEST_F(ordering, reports_two_writes) {
  fill(first, block, 256);
  fill(second, block + 192, 64);
  expect_report("cudaMemsetAsync on stream 1 writes 64 bytes at 0x[0-9a-f]+, but is not ordered "
                "after cudaMemsetAsync on stream 0, which writes 64 bytes");
}

TEST_F(ordering, reports_a_read_after_a_write) {
  fill(first, block, 256);
  copy(second, allocate(256), block, 256);
  expect_report("stream 1 reads .* not ordered after .* stream 0, which writes");
}

TEST_F(ordering, reports_a_write_that_waits_for_only_one_of_two_readers) {
  copy(first, allocate(256), block, 256);
  copy(second, allocate(256), block, 256);
  fill(second, block, 1);
  expect_report("stream 1 writes .* not ordered after .* stream 0, which reads");
}

TEST_F(ordering, reports_a_race_on_pinned_memory) {
  char* staging = allocate_pinned(256);
  copy(first, block, staging, 256);
  copy(second, staging, allocate(256), 256);
  expect_report("stream 1 writes .* not ordered after .* stream 0, which reads");
}

TEST_F(ordering, reports_a_missing_wait_even_if_the_order_was_lucky) {
  fill(first, block, 256);
  watch_secretly(first);
  fill(second, block, 256);
  expect_report("not ordered");
}

TEST_F(ordering, reports_a_wait_for_an_event_recorded_too_early) {
  cudaEvent_t early = record(first);
  fill(first, block, 256);
  EXPECT_CUDA(cudaStreamWaitEvent(second, early, 0));
  EXPECT_CUDA(cudaEventRecord(early, first));
  fill(second, block, 256);
  expect_report("not ordered");
}

TEST_F(ordering, learns_nothing_from_a_query_that_is_not_ready) {
  hold(first);
  fill(first, block, 256);
  EXPECT_EQ(cudaEventQuery(record(first)), cudaErrorNotReady);
  fill(second, block, 256);
  expect_report("not ordered");
}

TEST_F(ordering, accepts_neighbours_and_shared_reads) {
  fill(first, block, 100);
  fill(second, block + 100, 100);
  copy(first, allocate(56), block + 200, 56);
  copy(second, allocate(56), block + 200, 56);
}

TEST_F(ordering, accepts_a_chain_of_waits_across_devices) {
  fill(first, block, 256, 7);
  cudaEvent_t written = record(first);
  EXPECT_CUDA(cudaSetDevice(1));
  cudaStream_t relay = make_stream();
  EXPECT_CUDA(cudaStreamWaitEvent(relay, written, 0));
  EXPECT_CUDA(cudaStreamWaitEvent(second, record(relay), 0));
  EXPECT_EQ(download(second, block, 256), bytes(256, 7));
}

TEST_F(ordering, accepts_every_way_for_the_host_to_wait) {
  fill(first, block, 256);
  finish(first);
  fill(second, block, 256);
  EXPECT_CUDA(in_background([&] { return cudaEventSynchronize(record(second)); }).get());
  fill(first, block, 256);
  cudaEvent_t done = record(first);
  watch_secretly(first);
  EXPECT_CUDA(cudaEventQuery(done));
  fill(second, block, 256);
  EXPECT_CUDA(cudaFree(allocate(1)));
  fill(first, block, 256);
  EXPECT_CUDA(cudaDeviceSynchronize());
  fill(second, block, 256);
}

TEST_F(ordering, the_legacy_stream_orders_blocking_streams_only) {
  cudaStream_t blocking = nullptr;
  EXPECT_CUDA(cudaStreamCreate(&blocking));
  hold(blocking);
  fill(blocking, block, 256, 1);
  EXPECT_EQ(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
  fill(cudaStreamLegacy, block, 256, 2);
  let_time_pass();
  release(blocking);
  EXPECT_EQ(download(make_stream(cudaStreamDefault), block, 256), bytes(256, 2));

  fill(nullptr, block, 256);
  fill(first, block, 256);
  expect_report("not ordered");
}

TEST_F(ordering, each_device_has_its_own_legacy_stream) {
  hold(cudaStreamLegacy);
  cudaEvent_t held = record(cudaStreamLegacy);
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaEventSynchronize(record(cudaStreamLegacy)));
  EXPECT_EQ(cudaEventQuery(held), cudaErrorNotReady);
}

TEST_F(ordering, learns_from_a_stream_that_a_query_finds_idle) {
  hold(first);
  fill(first, block, 256);
  EXPECT_EQ(cudaStreamQuery(first), cudaErrorNotReady);
  release(first);
  while (cudaStreamQuery(first) == cudaErrorNotReady)
    let_time_pass();
  fill(second, block, 256);
}

} // namespace
} // namespace troupe::sim
