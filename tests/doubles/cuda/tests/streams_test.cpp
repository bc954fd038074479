#include "tests/doubles/cuda/tests/fixture.hpp"
#include "tests/doubles/sim/call.hpp"

#include <set>

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;

class streams : public fixture {
protected:
  static unsigned long long id_of(cudaStream_t stream) {
    unsigned long long id = 0;
    EXPECT_CUDA(cudaStreamGetId(stream, &id));
    return id;
  }

  /// The order in which two streams run twenty kernels each, as in "abba...".
  std::string order_for(std::uint64_t chosen_seed) {
    start({.seed = chosen_seed});
    std::string order;
    pause();
    call::perform("kernel", [&](call& c) {
      for (int i = 0; i < 20; ++i) {
        c.launch(first, {}, [&](contents&) { order += 'a'; });
        c.launch(second, {}, [&](contents&) { order += 'b'; });
      }
    });
    resume();
    EXPECT_CUDA(cudaDeviceSynchronize());
    return order;
  }
};

TEST_F(streams, one_seed_gives_one_order_and_seeds_differ) {
  std::set<std::string> orders;
  for (std::uint64_t chosen_seed = 0; chosen_seed < 8; ++chosen_seed) {
    const std::string order = order_for(chosen_seed);
    EXPECT_EQ(order.size(), 40U);
    EXPECT_EQ(order_for(chosen_seed), order);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 8U);
}

TEST_F(streams, a_hold_stops_a_stream_and_those_that_wait_for_it) {
  hold(first);
  cudaEvent_t held = record(first);
  EXPECT_CUDA(cudaStreamWaitEvent(second, held, 0));
  cudaEvent_t behind = record(second);
  let_time_pass();
  EXPECT_EQ(cudaEventQuery(held), cudaErrorNotReady);
  EXPECT_EQ(cudaEventQuery(behind), cudaErrorNotReady);
  release(first);
  EXPECT_CUDA(cudaEventSynchronize(behind));
  EXPECT_CUDA(cudaEventQuery(held));
}

TEST_F(streams, a_pause_stops_all_and_resuming_keeps_holds) {
  hold(first);
  pause();
  cudaEvent_t held = record(first);
  auto waiter = in_background([&] { return cudaEventSynchronize(record(second)); });
  await_calls("cudaEventSynchronize", 1);
  EXPECT_EQ(waiter.wait_for(0s), std::future_status::timeout);
  resume();
  EXPECT_CUDA(waiter.get());
  let_time_pass();
  EXPECT_EQ(cudaEventQuery(held), cudaErrorNotReady);
}

TEST_F(streams, a_copy_touches_pinned_memory_when_it_runs) {
  char* block = allocate(1);
  char* target = allocate_pinned(1);
  *target = 0;
  hold(first);
  fill(first, block, 1, 2);
  copy(first, target, block, 1);
  let_time_pass();
  EXPECT_EQ(*target, 0);
  release(first);
  finish(first);
  EXPECT_EQ(*target, 2);
}

TEST_F(streams, host_functions_can_be_allowed_to_overlap) {
  start({.serial_host_functions = false});
  std::promise<void> gate;
  auto block = [opened = gate.get_future()] { opened.wait(); };
  call_on_host(first, block);
  cudaEvent_t behind = record(first);
  let_time_pass();
  watch_secretly(second);
  EXPECT_EQ(cudaEventQuery(behind), cudaErrorNotReady);
  gate.set_value();
  finish(first);
}

TEST_F(streams, a_destroyed_stream_finishes_its_work) {
  char* block = allocate(4);
  hold(first);
  fill(first, block, 4, 9);
  EXPECT_CUDA(cudaStreamWaitEvent(second, record(first), 0));
  EXPECT_CUDA(cudaStreamDestroy(first));
  EXPECT_EQ(in_use(0).streams, 1U);
  release(first);
  EXPECT_EQ(download(second, block, 4), bytes(4, 9));
}

TEST_F(streams, a_wait_keeps_its_snapshot_when_the_event_is_recorded_again) {
  cudaStream_t follower = make_stream();
  hold(first);
  hold(second);
  cudaEvent_t event = record(first);
  EXPECT_CUDA(cudaStreamWaitEvent(follower, event, 0));
  auto waiter = in_background([=] { return cudaEventSynchronize(event); });
  await_calls("cudaEventSynchronize", 1);

  EXPECT_CUDA(cudaEventRecord(event, second));
  release(first);
  EXPECT_CUDA(waiter.get());
  finish(follower);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
}

TEST_F(streams, a_pending_event_may_be_destroyed) {
  hold(first);
  cudaEvent_t event = record(first);
  EXPECT_CUDA(cudaStreamWaitEvent(second, event, 0));
  EXPECT_CUDA(cudaEventDestroy(event));
  EXPECT_EQ(in_use(0).events, 0U);
  cudaEvent_t behind = record(second);
  let_time_pass();
  EXPECT_EQ(cudaEventQuery(behind), cudaErrorNotReady);
  release(first);
  finish(second);
}

TEST_F(streams, frees_wait_for_their_whole_device_and_no_other) {
  EXPECT_CUDA(cudaSetDevice(1));
  cudaStream_t elsewhere = make_stream();
  hold(elsewhere);
  record(elsewhere);
  EXPECT_CUDA(cudaSetDevice(0));

  hold(first);
  record(first);
  auto freeing = in_background([] { return cudaFree(allocate(256)); });
  auto unpinning = in_background([] { return cudaFreeHost(allocate_pinned(512)); });
  await_calls("cudaFree", 1);
  await_calls("cudaFreeHost", 1);
  let_time_pass();
  EXPECT_EQ(in_use(0).device_bytes + in_use(0).pinned_bytes, 768U);
  release(first);
  EXPECT_CUDA(freeing.get());
  EXPECT_CUDA(unpinning.get());
  EXPECT_EQ(in_use(0).device_bytes + in_use(0).pinned_bytes, 0U);
}

TEST_F(streams, a_host_function_that_blocks_holds_up_other_host_functions_but_no_kernels) {
  std::promise<void> entered;
  std::promise<void> gate;
  auto block = [&, opened = gate.get_future()] {
    entered.set_value();
    opened.wait();
  };
  auto nothing = [] {};
  call_on_host(first, block);
  entered.get_future().wait();
  call_on_host(second, nothing);
  let_time_pass();
  EXPECT_EQ(cudaStreamQuery(second), cudaErrorNotReady);
  gate.set_value();
  EXPECT_CUDA(cudaDeviceSynchronize());
}

TEST_F(streams, a_launch_blocks_when_the_queue_is_full) {
  char* block = allocate(1);
  hold(first);
  for (std::size_t queued = 0; queued < queue_depth; ++queued)
    fill(first, block, 1);
  expect_wait_for_first("cudaMemsetAsync", [&] { return cudaMemsetAsync(block, 0, 1, first); });
}

TEST_F(streams, handles_are_recycled_but_ids_are_not) {
  std::set ids{id_of(first), id_of(second), id_of(cudaStreamLegacy), id_of(nullptr)};
  EXPECT_EQ(ids.size(), 3U);
  EXPECT_CUDA(cudaStreamDestroy(second));
  EXPECT_CUDA(cudaStreamDestroy(first));
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(make_stream(), first);
  EXPECT_EQ(make_stream(), second);
  ids.insert({id_of(first), id_of(second), id_of(cudaStreamLegacy)});
  EXPECT_EQ(ids.size(), 6U);
  int device = 0;
  EXPECT_CUDA(cudaStreamGetDevice(first, &device));
  EXPECT_EQ(device, 1);
  EXPECT_EQ(in_use(1).streams, 2U);
}

TEST_F(streams, keep_their_flags_and_a_clamped_priority) {
  int least = 1;
  int greatest = 1;
  EXPECT_CUDA(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  EXPECT_EQ(std::pair(least, greatest), std::pair(0, -5));
  EXPECT_CUDA(cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, -9));
  int priority = 0;
  unsigned flags = 0;
  EXPECT_CUDA(cudaStreamGetPriority(first, &priority));
  EXPECT_CUDA(cudaStreamGetFlags(first, &flags));
  EXPECT_EQ(priority, greatest);
  EXPECT_EQ(flags, unsigned{cudaStreamNonBlocking});
}

} // namespace
} // namespace troupe::sim
