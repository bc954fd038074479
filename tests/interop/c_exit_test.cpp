// The C interface after a fork, after a shutdown and at exit.

#include "tests/interop/c_interface.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace troupe::testing {
namespace {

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
