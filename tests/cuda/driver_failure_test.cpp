#include "tests/cuda/cuda_backend.hpp"
#include "troupe/cuda/stream.hpp"

#include <pthread.h>

namespace troupe::testing {
namespace {

TEST_F(cuda_backend, a_failed_allocation_drops_the_cache_retries_and_leaves_no_error) {
  for (const bool paged : {true, false}) {
    rt.reset();
    reset_simulator({.memory_bytes = 16 * mib});
    const device gpu = open("cuda:0", {.limit = 64 * mib, .virtual_memory = paged});
    const stream s = gpu.make_stream();
    (void)gpu.allocate(10 * mib);

    cudaError_t last_error = cudaErrorUnknown;
    s.submit([&](task& t) {
       launch_fill(t, t.temporary(12 * mib), 1, kib);
       last_error = cudaPeekAtLastError();
     })
        .sync()
        .get();
    EXPECT_EQ(last_error, cudaSuccess);
    EXPECT_EQ(gpu.stats().reserved_bytes, 12 * mib);
    EXPECT_EQ(sim::in_use(0).device_bytes, 12 * mib);
    EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty());
  }
}

TEST_F(cuda_backend, a_full_device_is_out_of_memory_with_the_drivers_words) {
  reset_simulator({.memory_bytes = 16 * mib});
  const device gpu = open("cuda:0", {.limit = 64 * mib});
  EXPECT_ERROR(gpu.allocate(20 * mib), out_of_memory, "cuMemCreate");
  EXPECT_EQ(sim::in_use(0).device_bytes, 0U);
  EXPECT_TRUE(gpu.try_allocate(16 * mib));
}

TEST_F(cuda_backend, other_refusals_are_kept_apart_from_out_of_memory) {
  const device gpu = open("cuda:0", {.limit = 512 * mib}); // So that it maps page by page.
  sim::fail_call("cuMemMap", cudaErrorInvalidValue, 1);
  EXPECT_ERROR(gpu.default_stream().try_allocate(8 * mib), driver_failed, "cuMemMap");
  sim::fail_call("cudaStreamCreateWithPriority", cudaErrorInvalidValue);
  EXPECT_ERROR(gpu.make_stream(), driver_failed, "making a stream on cuda:0");
  EXPECT_EQ(gpu.stats().reserved_bytes, 0U);
  EXPECT_TRUE(gpu.make_stream().try_allocate(8 * mib));
}

TEST_F(cuda_backend, a_refused_launch_fails_its_own_task_alone) {
  const stream s = open().make_stream();
  buffer data = s.allocate(kib);
  sim::fail_call("cudaMemsetAsync", cudaErrorInvalidValue);
  const mark refused = s.submit(
      [](task& t, view<std::byte> to) { launch_fill(t, to.data(), 1, kib); }, overwrite(data));
  s.fill(data, 2);
  EXPECT_ERROR(refused.sync().get(), task_failed, "cudaErrorInvalidValue");
  EXPECT_EQ(contents(s, data), bytes(kib, 2));
}

TEST_F(cuda_backend, order_holds_when_there_is_no_event_to_be_had) {
  const device gpu = open();
  for (const int after : {0, 1})
    sim::fail_call("cudaEventCreateWithFlags", cudaErrorMemoryAllocation, after);
  const buffer data = filled(gpu.make_stream(), kib, 3);
  EXPECT_EQ(contents(gpu.make_stream(), data), bytes(kib, 3));
  EXPECT_EQ(sim::calls("cudaStreamSynchronize"), 1U);
}

/// While it lasts, no thread can start: the default stack is larger than the address space.
class thread_shortage {
public:
  thread_shortage() {
    pthread_getattr_default_np(&usual_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, std::size_t{1} << 60);
    pthread_setattr_default_np(&huge);
  }

  ~thread_shortage() {
    pthread_setattr_default_np(&usual_);
    pthread_attr_destroy(&usual_);
  }

private:
  pthread_attr_t usual_{};
};

TEST_F(cuda_backend, running_out_of_threads_is_an_error_and_open_streams_go_on) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "CAF leaks an actor whose thread did not start, which a sanitizer reports";
#endif
  const device gpu = open("cuda:0", {.log_level = log_level::off});
  const stream s = gpu.make_stream();
  s.submit([](task&) {}); // Which starts its thread.
  const thread_shortage shortage;
  EXPECT_ERROR(gpu.make_stream().submit([](task&) {}), out_of_memory,
               "cannot start the thread troupe-stream");
  EXPECT_ERROR(rt->device("cpu"), no_such_device, "cannot start the thread");
  EXPECT_EQ(contents(s, filled(s, kib, 5)), bytes(kib, 5));
  rt->shutdown();
}

TEST_F(cuda_backend, work_finishes_when_there_is_no_thread_for_any_watcher) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "CAF leaks an actor whose thread did not start, which a sanitizer reports";
#endif
  const device gpu = rt.emplace(config{.log_level = log_level::off}).device("cuda:0");
  const stream owned = gpu.make_stream(); // The simulator starts threads of its own for these.
  const stream adopted = gpu.adopt_stream(nullptr);
  const thread_shortage shortage;
  owned.run([](task&) {}).sync().get();
  adopted.sync().get();
  rt->shutdown();
}

TEST_F(cuda_backend, a_command_that_has_its_number_and_no_thread_loses_the_device) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "CAF leaks an actor whose thread did not start, which a sanitizer reports";
#endif
  const device gpu =
      rt.emplace(config{.shortcut = false, .log_level = log_level::off}).device("cuda:0");
  const stream adopted = gpu.adopt_stream(nullptr);
  const thread_shortage shortage;
  EXPECT_ERROR(adopted.sync().get(), device_lost, "cannot start the thread");
  rt->shutdown();
}

TEST_F(cuda_backend, a_fault_fails_that_devices_work_and_no_other) {
  const device gpu = open("cuda:1", {.log_level = log_level::off});
  const stream s = gpu.make_stream();
  sim::pause();
  buffer data = filled(s, kib, 1);
  future<bytes> seen = gpu.make_stream().download<std::uint8_t>(data);
  sim::await_calls("cudaEventSynchronize", 2);
  sim::raise_fault(1);
  sim::resume();

  EXPECT_ERROR(seen.get(), device_lost, "cuda:1 is lost");
  EXPECT_ERROR(s.sync().get(), device_lost, "cudaErrorIllegalAddress");
  EXPECT_ERROR(s.fill(data, 2), device_lost, "cudaErrorIllegalAddress");
  EXPECT_ERROR(s.allocate(64 * mib), device_lost, "cudaErrorIllegalAddress");
  const stream healthy = rt->device("cuda:0").make_stream();
  EXPECT_EQ(contents(healthy, filled(healthy, kib, 4)), bytes(kib, 4));
}

TEST_F(cuda_backend, a_large_request_that_cannot_fit_takes_no_page) {
  const device gpu = open();
  const buffer kept = gpu.allocate(2 * mib);
  EXPECT_ERROR(gpu.allocate(gpu.stats().limit_bytes - kib), out_of_memory, "beside the live");
  const runtime other;
  EXPECT_ERROR(other.device("cuda:0").allocate(gpu.stats().limit_bytes), out_of_memory,
               "too little is free");
  EXPECT_EQ(sim::calls("cuMemCreate"), 1U);
}

TEST_F(cuda_backend, an_error_in_the_programs_own_copy_of_the_runtime_fails_the_task) {
  const stream s = open().make_stream();
  s.submit([](task&) {}).sync().get();
  const std::uint64_t usual = sim::calls("cudaGetLastError");
  s.submit(cuda::stream).sync().get();
  EXPECT_EQ(sim::calls("cudaGetLastError"), 2 * usual + 1);

  const auto launch_badly = [](task& t) {
    detail::check_launches_with(
        t, [] { cuda::check(cudaErrorInvalidValue, "a launch"); }, false);
  };
  EXPECT_ERROR(s.submit(launch_badly).sync().get(), task_failed, "a launch");
  EXPECT_ERROR(s.run(launch_badly), driver_failed, "a launch");
}

TEST_F(cuda_backend, a_fault_answers_every_waiter_once_with_the_first_cause) {
  const device gpu =
      open("cuda:0", {.limit = 8 * mib, .max_backlog = 2, .log_level = log_level::off});
  const stream s = gpu.make_stream();
  const stream other = gpu.make_stream();
  const budget tenant = gpu.make_budget("tenant", 2 * mib);
  const buffer live = s.allocate(2 * mib, tenant);
  (void)s.allocate(kib);
  buffer pending = other.allocate(4 * mib);
  sim::pause();
  s.fill(pending, 1);
  const mark queued = s.fill(pending, 2);
  pending = {};

  std::vector<std::string> causes;
  const gate all_answered;
  const auto note = [&, all_answered](auto answer) {
    causes.emplace_back(answer.error() != nullptr ? answer.error()->what() : "no error");
    if (causes.size() == 5)
      all_answered.open();
  };
  other.async_allocate(8 * mib).then(note);
  other.async_allocate(kib, {.budget = &tenant}).then(note);
  tenant.reserve(kib).then(note);
  queued.sync().then(note);
  s.writable().then(note);
  future<error> loss = gpu.lost();
  EXPECT_TRUE(gpu.lost().cancel());
  EXPECT_EQ(gpu.health(), device_health::serving);

  sim::await_calls("cudaEventSynchronize", 1);
  sim::raise_fault(0);
  sim::resume();
  const std::string cause = loss.get().what();
  EXPECT_THAT(cause, ::testing::HasSubstr("cudaErrorIllegalAddress"));
  EXPECT_EQ(gpu.health(), device_health::lost);
  EXPECT_EQ(gpu.lost().get().what(), cause);
  EXPECT_ERROR(s.allocate(kib), device_lost, cause);
  EXPECT_ERROR(s.async_allocate(kib).get(), device_lost, cause);
  EXPECT_ERROR(s.submit([](task&) {}), device_lost, cause);
  EXPECT_EQ(rt->device("cuda:1").health(), device_health::serving);
  all_answered.wait();
  rt->shutdown();
  EXPECT_EQ(causes, std::vector<std::string>(5, cause));
}

TEST_F(cuda_backend, a_waiter_fails_when_the_driver_is_full_and_nothing_is_left_to_free) {
  reset_simulator({.memory_bytes = 16 * mib});
  const stream s = open("cuda:0", {.limit = 64 * mib}).make_stream();
  buffer kept = s.allocate(8 * mib);
  future<buffer> hopeless = s.async_allocate(20 * mib);
  future<buffer> behind = s.async_allocate(16 * mib);
  kept = {};
  EXPECT_ERROR(hopeless.get(), out_of_memory, "the driver has no more");
  EXPECT_TRUE(behind.get());
}

} // namespace
} // namespace troupe::testing
