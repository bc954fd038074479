// Work that the host launches itself, on troupe's memory or its own.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

#include <thread>

namespace troupe::testing {
namespace {

class direct_launch : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    gpu = open();
    adopted = gpu.adopt_stream(host.emplace().native);
    other = gpu.make_stream();
  }

  void TearDown() override {
    adopted.close().get();
    host.reset();
    cuda_backend::TearDown();
  }

  device gpu;
  std::optional<host_stream> host;
  stream adopted;
  stream other;
};

TEST_F(direct_launch, comes_after_the_writer_once_it_is_recorded) {
  const buffer copied = adopted.allocate(kib);
  sim::hold(other.native());
  const buffer source = filled(other, kib, 3);
  adopted.record(read(source));
  host->copy(copied.data(), source.data(), kib);
  sim::release(other.native());
  EXPECT_EQ(contents(adopted, copied), bytes(kib, 3));
}

TEST_F(direct_launch, is_waited_for_by_the_next_reader) {
  buffer data = other.allocate(kib);
  sim::hold(host->native);
  adopted.record(write(data));
  host->fill(data.data(), 4, kib);
  const stream third = gpu.make_stream();
  future<bytes> first = other.download<std::uint8_t>(data);
  future<bytes> second = third.download<std::uint8_t>(data);
  await_issue(other);
  await_issue(third);
  sim::release(host->native);
  EXPECT_EQ(first.get(), bytes(kib, 4));
  EXPECT_EQ(second.get(), bytes(kib, 4));
}

TEST_F(direct_launch, that_reads_holds_up_a_writer_but_no_reader) {
  buffer source = filled(other, kib, 1);
  other.sync().get(); // Or the record would be a command, which a writer waits for by itself.
  const buffer copied = adopted.allocate(kib);
  sim::hold(host->native);
  adopted.record(read(source));
  host->copy(copied.data(), source.data(), kib);
  EXPECT_EQ(contents(other, source), bytes(kib, 1));
  other.fill(source, 2);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(contents(other, copied), bytes(kib, 1));
}

TEST_F(direct_launch, that_uses_a_slice_holds_up_a_writer) {
  buffer data = other.allocate(kib);
  sim::hold(host->native);
  adopted.record(use(data));
  host->fill(data.data(), 1, kib);
  other.fill(data, 2);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(contents(other, data), bytes(kib, 2));
}

TEST_F(direct_launch, that_uses_a_slice_holds_up_a_reader_but_no_other_use) {
  buffer data = filled(other, 2 * kib, 1);
  other.sync().get();
  sim::hold(host->native);
  adopted.record(use(data));
  host->fill(data.data(), 2, kib);
  other.fill(use(data, {kib}), 2).sync().get();
  future<bytes> seen = other.download<std::uint8_t>(data);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(seen.get(), bytes(2 * kib, 2));
}

TEST_F(direct_launch, that_reads_holds_up_a_use) {
  const buffer source = filled(other, kib, 1);
  other.sync().get();
  const buffer copied = adopted.allocate(kib);
  sim::hold(host->native);
  adopted.record(read(source));
  host->copy(copied.data(), source.data(), kib);
  other.fill(use(source), 2);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(contents(other, copied), bytes(kib, 1));
}

TEST_F(direct_launch, through_one_wrap_holds_up_a_reader_of_another) {
  const buffer own = filled(other, kib, 1);
  other.sync().get();
  buffer wrapped = gpu.wrap(own.data(), kib);
  sim::hold(host->native);
  adopted.record(write(wrapped));
  host->fill(wrapped.data(), 2, kib);
  future<bytes> seen = other.download<std::uint8_t>(own);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(seen.get(), bytes(kib, 2));
}

TEST_F(direct_launch, never_gets_ahead_of_the_clearing_of_another_tenants_bytes) {
  const std::array tenants{gpu.make_budget("a", mib), gpu.make_budget("b", mib)};
  for (std::size_t round = 0; round < 4; ++round) {
    gpu.sync().get();
    gpu.drain().get();
    const budget& tenant = tenants.at(round % 2);
    const buffer made = round < 2 ? adopted.allocate(2 * kib, tenant)
                                  : adopted.async_allocate(2 * kib, {.budget = &tenant}).get();
    host->copy(static_cast<std::byte*>(made.data()) + kib, made.data(), kib);
    host->fill(made.data(), 7, kib);
    const bytes seen = contents(other, made);
    EXPECT_EQ(seen.front(), 7);
    EXPECT_NE(seen.back(), 7);
  }
}

TEST_F(direct_launch, keeps_the_memory_of_a_dropped_buffer) {
  buffer source = filled(other, kib, 1);
  other.sync().get(); // Or the record would be a command, which keeps the memory by itself.
  const buffer copied = adopted.allocate(kib);
  sim::hold(host->native);
  adopted.record(read(source));
  host->copy(copied.data(), source.data(), kib);
  source = {};
  const buffer next = filled(other, kib, 2);
  await_issue(other);
  gpu.trim().get();
  sim::release(host->native);
  EXPECT_EQ(contents(other, copied), bytes(kib, 1));
}

TEST_F(direct_launch, costs_no_driver_call_until_it_is_fenced) {
  buffer data = adopted.allocate(kib);
  for (int round = 0; round < 100; ++round)
    adopted.record(write(data));
  EXPECT_EQ(adopted.stats().unfinished_commands, 0U);
  EXPECT_EQ(sim::calls("cudaEventRecord"), 0U);
}

TEST_F(direct_launch, reuses_at_once_what_it_frees_on_its_own_stream) {
  sim::hold(host->native);
  const allocator memory = adopted.allocator();
  for (int round = 0; round < 50; ++round) {
    void* const block = memory.allocate(8 * mib);
    host->fill(block, 1, kib);
    std::thread{[&] { memory.deallocate(block); }}.join();
    const buffer whole = adopted.allocate(8 * mib);
    host->fill(whole.data(), 2, kib);
  }
  EXPECT_EQ(gpu.stats().peak_reserved_bytes, 8 * mib);
  EXPECT_EQ(gpu.trim().get(), 0U);
  sim::release(host->native);
}

TEST_F(direct_launch, keeps_what_is_freed_by_pointer_from_the_driver) {
  const allocator memory = adopted.allocator();
  void* const block = memory.allocate(8 * mib);
  sim::hold(host->native);
  host->fill(block, 1, kib);
  memory.deallocate(block);
  EXPECT_EQ(gpu.trim().get(), 0U);
  sim::release(host->native);
}

TEST_F(direct_launch, never_lands_on_memory_that_queued_commands_need) {
  buffer source = filled(adopted, kib, 1);
  buffer copied = adopted.allocate(kib);
  await_issue(adopted);
  const gate go;
  adopted.submit([go](task&) { go.wait(); });
  adopted.copy(copied, source);
  source = {};

  const buffer next = adopted.allocate(kib);
  host->fill(next.data(), 2, kib);
  go.open();
  EXPECT_EQ(contents(adopted, copied), bytes(kib, 1));
}

TEST_F(direct_launch, is_covered_by_sync_and_idle) {
  const buffer data = adopted.allocate(kib);
  adopted.sync().get();
  sim::hold(host->native);
  host->fill(data.data(), 1, kib);
  std::array waits{adopted.sync(), gpu.sync(), data.idle()};
  await_issue(adopted);
  for (const future<void>& each : waits)
    EXPECT_FALSE(each.ready());
  sim::release(host->native);
  for (future<void>& each : waits)
    each.get();
}

TEST_F(direct_launch, is_refused_an_input_whose_writer_failed) {
  buffer data = other.allocate(kib);
  other.submit([](task&) { throw std::runtime_error{"bad weights"}; }, overwrite(data));
  EXPECT_ERROR(adopted.record(read(data)), dependency_failed, "bad weights");
  adopted.record(overwrite(data));
  host->fill(data.data(), 6, kib);
  EXPECT_EQ(contents(other, data), bytes(kib, 6));
}

TEST_F(direct_launch, has_no_meaning_on_the_cpu) {
  const stream cpu = rt->device("cpu").make_stream();
  buffer data = cpu.allocate(kib);
  EXPECT_ERROR(cpu.record(write(data)), not_supported, "no native streams");
}

TEST_F(direct_launch, keeps_its_own_error_through_a_run) {
  sim::fail_call("cudaMemsetAsync", cudaErrorInvalidValue);
  const buffer data = adopted.allocate(kib);
  cudaMemsetAsync(data.data(), 0, kib, host->native);
  adopted.run([](task&) {}).sync().get();
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);

  sim::fail_call("cudaMemsetAsync", cudaErrorMemoryAllocation);
  cudaMemsetAsync(data.data(), 0, kib, host->native);
  sim::fail_call("cudaMemsetAsync", cudaErrorInvalidValue);
  EXPECT_ERROR(adopted.run([&](task& t) { launch_fill(t, data.data(), 0, kib); }), driver_failed,
               "cudaErrorInvalidValue");
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(direct_launch, on_wrapped_memory_ends_before_the_host_frees_it) {
  void* own = nullptr;
  ASSERT_EQ(cudaMalloc(&own, kib), cudaSuccess);
  const gate freed;
  buffer wrapped = gpu.wrap(own, kib, [own, freed] {
    EXPECT_EQ(cudaFree(own), cudaSuccess);
    freed.open();
  });
  sim::hold(host->native);
  adopted.record(write(wrapped));
  host->fill(own, 1, kib);
  wrapped = {};
  EXPECT_EQ(contents(other, filled(other, kib, 2)), bytes(kib, 2));
  EXPECT_EQ(sim::calls("cudaFree"), 0U);
  sim::release(host->native);
  freed.wait();
}

TEST_F(direct_launch, may_be_recorded_inside_a_run_that_has_waited_for_the_buffer) {
  const buffer source = filled(other, kib, 1);
  buffer copied;
  adopted.run(
      [&](task&) {
        copied = adopted.allocate(kib);
        adopted.record(read(source));
        adopted.record(write(copied));
        host->copy(copied.data(), source.data(), kib);
      },
      read(source));
  EXPECT_EQ(contents(other, copied), bytes(kib, 1));
}

TEST_F(direct_launch, waits_for_the_end_of_a_capture_that_is_queued) {
  buffer data = adopted.allocate(kib);
  const gate begun;
  const gate recording;
  future<graph> captured = adopted.capture({}, [begun, recording](task&) {
    begun.open();
    recording.wait();
  });
  begun.wait();
  const std::jthread opener{[&] {
    while (adopted.stats().unfinished_commands < 2)
      std::this_thread::yield();
    recording.open();
  }};
  adopted.record(write(data));
  EXPECT_TRUE(recording.is_open());
  host->fill(data.data(), 3, kib);
  EXPECT_EQ(contents(other, data), bytes(kib, 3));
}

} // namespace
} // namespace troupe::testing
