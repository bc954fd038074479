// The C interface on the stand-in, called as PyTorch calls it. c_program.c has the CPU.

#include "tests/support/expect.hpp"
#include "tests/support/simulated.hpp"
#include "troupe/troupe.h"

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>
#include <vector>

namespace troupe::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0) << troupe_last_error()

/// Like those of PyTorch's pool, it is never destroyed.
cudaStream_t pool_stream(int device = 0) {
  cudaStream_t made = nullptr;
  EXPECT_OK(cudaSetDevice(device));
  EXPECT_OK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  EXPECT_OK(cudaSetDevice(0));
  return made;
}

void wait_stream(cudaStream_t waiter, cudaStream_t earlier) {
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  EXPECT_OK(cudaEventRecord(event, earlier));
  EXPECT_OK(cudaStreamWaitEvent(waiter, event, 0));
  EXPECT_OK(cudaEventDestroy(event));
}

/// Two do not fit under the limit. It leaves room to align it in a segment that the driver has
/// aligned to only 256 bytes.
constexpr std::size_t most_of_limit = 40 * mib - kib;

/// A tensor's block is larger only by the padding that such a segment needs.
auto block_for(std::size_t bytes) {
  return ::testing::AnyOf(bytes, bytes + 256);
}

void torch_free(void* pointer) {
  troupe_torch_free(pointer, 0, 0, nullptr);
}

class c_interface : public ::testing::Test {
protected:
  void SetUp() override {
    std::cout << "TROUPE_SIM_SEED=" << sim::seed() << std::endl;
    setenv("TROUPE_LIMIT", "64MiB", /*overwrite=*/1);
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_OK(troupe_open_device("cuda:0", &gpu));
  }

  void TearDown() override {
    troupe_torch_empty_cache();
    EXPECT_EQ(stats().reserved_bytes, 0U);
    EXPECT_THAT(sim::take_violations(), IsEmpty());
  }

  [[nodiscard]] troupe_stats stats() const {
    troupe_stats now{};
    EXPECT_OK(troupe_get_stats(gpu, &now, sizeof now));
    return now;
  }

  troupe_device* gpu = nullptr;
};

/// Each thread fills tensors on one stream and reads them on another, and whichever thread comes
/// next frees them.
struct relay {
  static constexpr std::size_t threads = 4;
  static constexpr std::size_t rounds = 60;

  /// Returns how many tensors were not read as they were filled.
  [[nodiscard]] std::size_t run() {
    void* results = troupe_torch_allocate(threads * rounds, 0, nullptr);
    EXPECT_OK(cudaDeviceSynchronize());
    const std::array<cudaStream_t, 2> readers{pool_stream(), pool_stream()};
    const std::array<cudaStream_t, 3> writers{nullptr, pool_stream(), pool_stream()};
    if (hold_readers)
      std::ranges::for_each(readers, sim::hold);

    std::mt19937_64 seeds = seeded_random();
    std::vector<std::jthread> workers;
    for (std::size_t index = 0; index < threads; ++index)
      workers.emplace_back(&relay::work, this, writers[index % 3], readers[index % 2],
                           static_cast<char*>(results) + index * rounds, seeds());
    workers.clear();
    torch_free(handed_on.exchange(nullptr));
    std::ranges::for_each(readers, sim::release);

    std::vector<unsigned char> seen(threads * rounds);
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(cudaMemcpyAsync(seen.data(), results, seen.size(), cudaMemcpyDefault, nullptr));
    EXPECT_OK(cudaDeviceSynchronize());
    torch_free(results);
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < seen.size(); ++i)
      wrong += seen[i] != i % rounds + 1 ? 1U : 0U;
    return wrong;
  }

  void work(cudaStream_t writer, cudaStream_t reader, char* results, std::uint64_t seed) {
    std::mt19937_64 random{seed};
    EXPECT_OK(cudaSetDevice(0));
    for (std::size_t round = 0; round < rounds; ++round) {
      void* tensor = troupe_torch_allocate(1 + random() % most_bytes, 0, writer);
      EXPECT_OK(cudaMemsetAsync(tensor, static_cast<int>(round + 1), 1, writer));
      wait_stream(reader, writer);
      if (with_hook) // Before the launch, as PyTorch allows.
        troupe_torch_record_stream(tensor, reader);
      EXPECT_OK(cudaMemcpyAsync(results + round, tensor, 1, cudaMemcpyDefault, reader));
      torch_free(handed_on.exchange(tensor));
      if (!hold_readers && random() % 16 == 0)
        troupe_torch_empty_cache();
    }
  }

  bool with_hook;
  bool hold_readers;
  std::size_t most_bytes;
  std::atomic<void*> handed_on = nullptr;
};

TEST_F(c_interface, keeps_tensors_for_the_streams_that_were_recorded) {
  EXPECT_EQ((relay{true, true, 64 * kib}.run()), 0U);
}

TEST_F(c_interface, without_the_hook_is_caught_reusing_them) {
  EXPECT_GT((relay{false, true, 64 * kib}.run()), 0U);
  EXPECT_THAT(sim::take_violations(), ::testing::Contains(HasSubstr("order")));
}

TEST_F(c_interface, serves_threads_that_pass_through_many_times_the_limit) {
  EXPECT_EQ((relay{true, false, 4 * mib}.run()), 0U);
}

TEST_F(c_interface, reuses_memory_on_its_own_stream_without_waiting) {
  cudaStream_t own = pool_stream();
  sim::hold(own);
  for (int round = 0; round < 10; ++round) {
    void* tensor = troupe_torch_allocate(most_of_limit, 0, own);
    EXPECT_OK(cudaMemsetAsync(tensor, 1, kib, own));
    troupe_torch_record_stream(tensor, own);
    torch_free(tensor);
  }
  sim::release(own);
}

TEST_F(c_interface, waits_for_the_work_that_holds_its_memory) {
  cudaStream_t side = pool_stream();
  void* first = troupe_torch_allocate(most_of_limit, 0, side);
  sim::hold(side);
  EXPECT_OK(cudaMemsetAsync(first, 1, kib, side));
  torch_free(first);
  torch_free(troupe_torch_allocate(1, 0, nullptr)); // Adopting it asks about captures too.

  // Only an allocation that is about to wait asks about each stream.
  const std::jthread releaser{[side, count = sim::calls("cudaStreamIsCapturing") + 5] {
    sim::await_calls("cudaStreamIsCapturing", count);
    sim::release(side);
  }};
  void* second = troupe_torch_allocate(most_of_limit, 0, nullptr);
  EXPECT_OK(cudaStreamQuery(side));
  EXPECT_OK(cudaMemsetAsync(second, 2, kib, nullptr));
  torch_free(second);
  troupe_torch_empty_cache();
}

TEST_F(c_interface, throws_to_pytorch_what_it_cannot_serve) {
  void* tensor = troupe_torch_allocate(most_of_limit, 0, nullptr);
  EXPECT_THAT([] { troupe_torch_allocate(most_of_limit, 0, nullptr); },
              ThrowsMessage<std::exception>(::testing::StartsWith("CUDA out of memory. troupe")));
  EXPECT_THAT([] { troupe_torch_allocate(1, 7, nullptr); },
              ThrowsMessage<std::exception>(HasSubstr("this is 7")));
  EXPECT_THAT([&] { troupe_torch_record_stream(tensor, cudaStreamPerThread); },
              ThrowsMessage<std::exception>(HasSubstr("per-thread")));
  torch_free(tensor);
}

TEST_F(c_interface, ignores_empty_tensors_and_other_libraries_memory) {
  EXPECT_EQ(troupe_torch_allocate(0, 0, nullptr), nullptr);
  troupe_torch_record_stream(nullptr, nullptr);
  torch_free(nullptr);
  troupe_torch_record_stream(this, pool_stream());
  EXPECT_EQ(troupe_record_stream(gpu, this, nullptr), TROUPE_INVALID_ARGUMENT);
}

TEST_F(c_interface, refuses_to_allocate_in_a_capture_and_leaves_it_whole) {
  cudaStream_t side = pool_stream();
  void* tensor = troupe_torch_allocate(kib, 0, side);
  cudaGraph_t captured = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  EXPECT_OK(cudaMemsetAsync(tensor, 1, kib, side));
  EXPECT_THAT([&] { troupe_torch_allocate(kib, 0, side); },
              ThrowsMessage<std::exception>(HasSubstr("capturing")));
  EXPECT_EQ(troupe_trim(gpu, nullptr), TROUPE_NOT_SUPPORTED);
  EXPECT_OK(cudaStreamEndCapture(side, &captured));
  EXPECT_OK(cudaGraphDestroy(captured));
  torch_free(tensor);
}

TEST_F(c_interface, refuses_a_capture_on_a_stream_that_it_has_not_seen_in_the_same_way) {
  cudaStream_t side = pool_stream();
  cudaGraph_t captured = nullptr;
  void* block = nullptr;
  EXPECT_OK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(troupe_allocate(gpu, kib, side, &block), TROUPE_NOT_SUPPORTED);
  EXPECT_THAT(troupe_last_error(), HasSubstr("has no graph pools"));
  EXPECT_OK(cudaStreamEndCapture(side, &captured));
  EXPECT_OK(cudaGraphDestroy(captured));
}

TEST_F(c_interface, fills_statistics_of_an_older_or_a_newer_size) {
  std::array<troupe_stats, 2> room{};
  room[0].reserved_bytes = room[1].cached_bytes = 1;
  EXPECT_OK(troupe_get_stats(gpu, room.data(), sizeof(std::size_t)));
  EXPECT_EQ(room[0].limit_bytes, stats().limit_bytes);
  EXPECT_EQ(room[0].reserved_bytes, 1U);
  EXPECT_OK(troupe_get_stats(gpu, room.data(), sizeof room));
  EXPECT_EQ(room[0].reserved_bytes, stats().reserved_bytes);
  EXPECT_EQ(room[1].cached_bytes, 0U);
}

TEST_F(c_interface, keeps_a_tensor_for_another_gpus_streams) {
  troupe_device* second = nullptr;
  EXPECT_OK(troupe_open_device("cuda:1", &second));
  for (cudaStream_t far : {pool_stream(1), cudaStream_t{}}) {
    void* tensor = troupe_torch_allocate(kib, 0, nullptr);
    EXPECT_OK(cudaSetDevice(1));
    sim::hold(far);
    troupe_torch_record_stream(tensor, far);
    torch_free(tensor);
    EXPECT_EQ(stats().pending_blocks, 1U);
    EXPECT_THAT(stats().pending_bytes, block_for(kib));
    sim::release(far);
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_OK(troupe_trim(gpu, nullptr));
  }
}

TEST_F(c_interface, lets_a_stream_be_destroyed_once_it_is_forgotten) {
  for (int round = 0; round < 3; ++round) { // The driver gives the next one the same handle.
    cudaStream_t brief = pool_stream();
    void* block = nullptr;
    EXPECT_OK(troupe_allocate(gpu, kib, brief, &block));
    sim::hold(brief);
    EXPECT_OK(cudaMemsetAsync(block, 1, kib, brief));
    EXPECT_OK(troupe_forget_stream(gpu, brief));
    sim::release(brief);
    EXPECT_OK(cudaStreamDestroy(brief));
    EXPECT_OK(troupe_free(gpu, block));
  }
}

TEST_F(c_interface, aligns_blocks_among_others_that_are_not_and_finds_them) {
  cudaStream_t own = pool_stream();
  const troupe_allocation_options options{
      .alignment = 4096, .budget = nullptr, .transient_stream = 0};
  void* odd = nullptr;
  void* aligned = nullptr;
  EXPECT_OK(troupe_allocate(gpu, 1, own, &odd));
  EXPECT_OK(troupe_allocate_with(gpu, 5000, own, &options, sizeof options, &aligned));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned) % 4096, 0U);

  troupe_allocation found{};
  ASSERT_TRUE(troupe_find_allocation(aligned, &found, sizeof found));
  EXPECT_EQ(std::tuple(found.device, found.device_index, found.requested_bytes, found.stream),
            std::tuple(gpu, 0, 5000U, own));
  EXPECT_EQ(stats().live_bytes, found.bytes + 256);
  EXPECT_OK(troupe_free(gpu, aligned));
  EXPECT_OK(troupe_free(gpu, odd));
  EXPECT_FALSE(troupe_find_allocation(aligned, &found, sizeof found));
  EXPECT_FALSE(troupe_find_allocation(nullptr, nullptr, 0));

  const troupe_allocation_options crooked{
      .alignment = 768, .budget = nullptr, .transient_stream = 0};
  EXPECT_EQ(troupe_allocate_with(gpu, 1, own, &crooked, sizeof crooked, &odd),
            TROUPE_INVALID_ARGUMENT);
  EXPECT_EQ(troupe_allocate_with(gpu, SIZE_MAX, own, &options, sizeof options, &odd),
            TROUPE_OUT_OF_MEMORY);
}

TEST_F(c_interface, charges_a_budget_until_the_free_or_until_recorded_streams_are_through) {
  troupe_budget* tenant = nullptr;
  EXPECT_OK(troupe_make_budget(gpu, "tenant", 8 * mib, &tenant));
  const troupe_allocation_options options{.alignment = 0, .budget = tenant, .transient_stream = 0};
  const auto used_bytes = [tenant] {
    troupe_budget_stats now{};
    EXPECT_OK(troupe_get_budget_stats(tenant, &now, sizeof now));
    return now.used_bytes;
  };
  cudaStream_t own = pool_stream();
  cudaStream_t side = pool_stream();
  void* block = nullptr;
  void* refused = nullptr;
  std::ranges::for_each(std::array{own, side}, sim::hold);

  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  EXPECT_EQ(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &refused),
            TROUPE_OVER_BUDGET);
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_EQ(used_bytes(), 0U);

  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  EXPECT_OK(troupe_record_stream(gpu, block, side));
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_EQ(used_bytes(), 6 * mib);
  std::ranges::for_each(std::array{own, side}, sim::release);
  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  troupe_drop_budget(tenant);
  EXPECT_OK(troupe_free(gpu, block));
}

TEST_F(c_interface, stays_off_its_streams_during_a_capture_that_is_announced) {
  cudaStream_t origin = pool_stream();
  cudaStream_t joining = pool_stream(); // troupe first sees it in the capture.
  cudaStream_t serving = pool_stream();
  void* tensor = troupe_torch_allocate(most_of_limit, 0, origin);
  torch_free(troupe_torch_allocate(kib, 0, origin));

  cudaGraph_t captured = nullptr;
  EXPECT_OK(troupe_before_capture(gpu));
  EXPECT_OK(troupe_before_capture(gpu));
  EXPECT_OK(troupe_after_capture(gpu));
  EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  wait_stream(joining, origin);
  const std::uint64_t events = sim::calls("cudaEventRecord");
  EXPECT_OK(troupe_record_stream(gpu, tensor, joining));
  torch_free(tensor);
  for (int round = 0; round < 100; ++round)
    torch_free(troupe_torch_allocate(10 * mib, 0, serving));

  void* refused = nullptr;
  EXPECT_EQ(troupe_allocate(gpu, most_of_limit, serving, &refused), TROUPE_OUT_OF_MEMORY);
  EXPECT_THAT(troupe_last_error(), HasSubstr("during a capture"));
  EXPECT_EQ(troupe_trim(gpu, nullptr), TROUPE_NOT_SUPPORTED);
  EXPECT_EQ(troupe_forget_stream(gpu, serving), TROUPE_NOT_SUPPORTED);
  EXPECT_EQ(stats().pending_blocks, 1U);
  EXPECT_THAT(stats().pending_bytes, block_for(most_of_limit));
  EXPECT_EQ(sim::calls("cudaEventRecord"), events);
  wait_stream(origin, joining);
  EXPECT_OK(cudaStreamEndCapture(origin, &captured));
  EXPECT_OK(cudaGraphDestroy(captured));

  EXPECT_OK(troupe_after_capture(gpu));
  EXPECT_EQ(troupe_after_capture(gpu), TROUPE_INVALID_ARGUMENT);
  torch_free(troupe_torch_allocate(most_of_limit, 0, serving));
}

TEST_F(c_interface, gets_back_what_is_freed_on_a_capturing_stream) {
  for (const bool announced : {true, false}) {
    cudaStream_t origin = pool_stream();
    void* own = troupe_torch_allocate(kib, 0, origin);
    void* recorded = troupe_torch_allocate(kib, 0, nullptr);
    troupe_torch_record_stream(recorded, origin);
    cudaGraph_t captured = nullptr;
    EXPECT_OK(announced ? troupe_before_capture(gpu) : TROUPE_OK);
    EXPECT_OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    EXPECT_OK(troupe_free(gpu, own));
    EXPECT_OK(troupe_free(gpu, recorded));
    EXPECT_EQ(troupe_shutdown(), TROUPE_NOT_SUPPORTED);
    EXPECT_OK(cudaStreamEndCapture(origin, &captured));
    EXPECT_OK(announced ? troupe_after_capture(gpu) : TROUPE_OK);
    EXPECT_OK(cudaGraphDestroy(captured));
    EXPECT_OK(troupe_trim(gpu, nullptr));
    EXPECT_EQ(stats().reserved_bytes, 0U);
  }
}

TEST_F(c_interface, records_no_event_for_frees_until_another_stream_needs_the_memory) {
  cudaStream_t own = pool_stream();
  const std::uint64_t events = sim::calls("cudaEventRecord");
  for (int round = 0; round < 1000; ++round) {
    void* tensor = troupe_torch_allocate(most_of_limit, 0, own);
    EXPECT_OK(cudaMemsetAsync(tensor, 1, kib, own));
    torch_free(tensor);
  }
  EXPECT_EQ(sim::calls("cudaEventRecord"), events);
  void* elsewhere = troupe_torch_allocate(most_of_limit, 0, nullptr);
  EXPECT_OK(cudaStreamQuery(own));
  torch_free(elsewhere);
}

TEST_F(c_interface, never_touches_a_transient_stream_and_still_waits_for_its_work) {
  const troupe_allocation_options options{.alignment = 0, .budget = nullptr, .transient_stream = 1};
  cudaStream_t brief = pool_stream();
  void* block = nullptr;
  EXPECT_OK(troupe_allocate_with(gpu, most_of_limit, brief, &options, sizeof options, &block));
  EXPECT_OK(cudaMemsetAsync(block, 1, kib, brief));
  EXPECT_OK(cudaStreamDestroy(brief));
  EXPECT_OK(troupe_free(gpu, block));

  // The simulator reports any use of the handle, and memory that goes before the fill is waited
  // for.
  torch_free(troupe_torch_allocate(most_of_limit, 0, nullptr));
  EXPECT_OK(troupe_forget_stream(gpu, brief));
}

TEST_F(c_interface, outlives_a_capture_that_begins_while_it_waits_for_an_event) {
  cudaStream_t side = pool_stream();
  void* tensor = troupe_torch_allocate(kib, 0, nullptr);
  troupe_torch_record_stream(tensor, side);
  const std::uint64_t waits = sim::calls("cudaEventSynchronize");
  sim::fail_call("cudaEventSynchronize", cudaErrorCapturedEvent);
  torch_free(tensor);
  sim::await_calls("cudaEventSynchronize", waits + 1);
  EXPECT_OK(troupe_trim(gpu, nullptr));
}

TEST_F(c_interface, changes_its_limit_resets_its_peak_and_walks_its_blocks) {
  std::size_t limit = 0;
  EXPECT_OK(troupe_parse_size("25%", 32 * mib, &limit));
  EXPECT_OK(troupe_set_limit(gpu, limit));
  EXPECT_OK(troupe_reset_peaks(gpu));
  void* block = nullptr;
  EXPECT_EQ(troupe_allocate(gpu, 10 * mib, nullptr, &block), TROUPE_OUT_OF_MEMORY);
  EXPECT_OK(troupe_allocate(gpu, 3 * mib, nullptr, &block));
  EXPECT_EQ(stats().peak_reserved_bytes, stats().reserved_bytes);

  using seen = std::vector<std::tuple<void*, troupe_block_state, void*>>;
  seen blocks;
  const auto note = [](const troupe_block* each, void* list) {
    static_cast<seen*>(list)->emplace_back(each->address, each->state, each->stream);
  };
  EXPECT_OK(troupe_walk_blocks(gpu, note, &blocks));
  EXPECT_EQ(blocks.at(0), std::tuple(block, TROUPE_BLOCK_LIVE, nullptr));
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_OK(troupe_set_limit(gpu, 64 * mib));
}

TEST_F(c_interface, empties_pytorchs_cache_only_after_streams_that_it_has_never_seen) {
  cudaStream_t stranger = pool_stream();
  void* tensor = troupe_torch_allocate(4 * mib, 0, nullptr);
  EXPECT_OK(cudaMemsetAsync(tensor, 1, kib, stranger));
  torch_free(tensor);
  troupe_torch_empty_cache(); // The simulator reports an unmap under work that nobody waited for.
  EXPECT_THAT(sim::take_violations(), IsEmpty());
}

TEST_F(c_interface, opens_pytorchs_gpus_to_each_other) {
  void* near = troupe_torch_allocate(kib, 0, nullptr);
  void* far = troupe_torch_allocate(kib, 1, nullptr);
  EXPECT_OK(cudaMemsetAsync(near, 3, kib, nullptr));
  EXPECT_OK(cudaMemcpyAsync(far, near, kib, cudaMemcpyDeviceToDevice, nullptr));
  unsigned char seen = 0;
  EXPECT_OK(cudaMemcpyAsync(&seen, far, 1, cudaMemcpyDefault, nullptr));
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_EQ(seen, 3);
  torch_free(near);
  troupe_torch_free(far, kib, 1, nullptr);
}

TEST_F(c_interface, does_nothing_in_a_child_of_fork) {
  void* tensor = troupe_torch_allocate(kib, 0, nullptr);
  const pid_t forked = fork();
  if (forked == 0) {
    void* refused = nullptr;
    troupe_torch_record_stream(tensor, nullptr);
    torch_free(tensor);
    _exit(troupe_allocate(gpu, kib, nullptr, &refused));
  }
  int status = 0;
  waitpid(forked, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), TROUPE_SHUT_DOWN);
  torch_free(tensor);
}

// The stand-in refuses calls once its own exit handler has run, and troupe would log that.
TEST(c_interface_at_exit, shuts_down_with_work_in_flight_and_takes_late_frees) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static void* tensor = nullptr;
  static cudaStream_t side = nullptr;
  const auto late = [] {
    troupe_torch_record_stream(tensor, side);
    torch_free(tensor);
    troupe_torch_empty_cache();
    try {
      troupe_torch_allocate(kib, 0, side);
    } catch (const std::exception& why) {
      std::cerr << why.what();
    }
  };
  const auto program = [&] {
    std::atexit(late);
    tensor = troupe_torch_allocate(mib, 0, nullptr);
    side = pool_stream();
    troupe_torch_record_stream(tensor, side);
    EXPECT_OK(cudaMemsetAsync(tensor, 1, mib, side));
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "^troupe: [a-z ]*shut down$");
}

/// Leaves troupe with events and with the legacy stream, but with no memory.
troupe_device* use_and_give_back_all() {
  troupe_device* gpu = nullptr;
  EXPECT_OK(troupe_open_device("cuda:0", &gpu));
  cudaStream_t side = pool_stream();
  void* block = nullptr;
  EXPECT_OK(troupe_allocate(gpu, mib, nullptr, &block));
  EXPECT_OK(troupe_record_stream(gpu, block, side));
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_OK(troupe_forget_stream(gpu, side));
  EXPECT_OK(troupe_trim(gpu, nullptr));
  return gpu;
}

/// As after `cudaDeviceReset`, which the simulator does not play.
[[noreturn]] void exit_and_expect_no_call(std::uint64_t& calls_before) {
  calls_before = sim::total_calls();
  std::exit(::testing::Test::HasFailure() ? 1 : 0);
}

std::uint64_t& print_later_calls_at_exit() {
  static std::uint64_t calls_before = 0;
  (void)sim::total_calls(); // So that the simulator outlasts the handler.
  std::atexit([] { std::cerr << sim::total_calls() - calls_before << " calls"; });
  return calls_before;
}

TEST(c_interface_at_exit, leaves_the_driver_alone_if_it_holds_nothing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    std::uint64_t& calls_before = print_later_calls_at_exit();
    use_and_give_back_all();
    exit_and_expect_no_call(calls_before);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "^0 calls$");
}

TEST(c_interface_at_exit, holds_only_live_allocations_after_a_shutdown_and_calls_nothing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    std::uint64_t& calls_before = print_later_calls_at_exit();
    troupe_device* gpu = use_and_give_back_all();
    void* live = troupe_torch_allocate(kib, 0, nullptr);
    torch_free(troupe_torch_allocate(32 * mib, 0, nullptr));
    EXPECT_OK(troupe_shutdown());
    EXPECT_EQ(sim::in_use(0).events, 0U);
    EXPECT_LE(sim::in_use(0).device_bytes, 2 * mib); // One page, or one segment.
    EXPECT_OK(cudaMemsetAsync(live, 1, kib, nullptr));
    EXPECT_OK(cudaDeviceSynchronize());

    const std::uint64_t calls = sim::total_calls();
    void* late = nullptr;
    EXPECT_OK(troupe_free(gpu, live));
    EXPECT_EQ(troupe_allocate(gpu, kib, nullptr, &late), TROUPE_SHUT_DOWN);
    EXPECT_EQ(troupe_trim(gpu, nullptr), TROUPE_SHUT_DOWN);
    EXPECT_EQ(troupe_open_device("cuda:1", &gpu), TROUPE_SHUT_DOWN);
    EXPECT_OK(troupe_shutdown());
    EXPECT_EQ(sim::total_calls(), calls);
    exit_and_expect_no_call(calls_before);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "^0 calls$");
}

} // namespace
} // namespace troupe::testing
