// The functions for PyTorch's CUDAPluggableAllocator, called as it calls them.

#include "tests/interop/c_interface.hpp"

#include <array>
#include <atomic>
#include <thread>
#include <vector>

namespace troupe::testing {
namespace {

using ::testing::ThrowsMessage;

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
    workers.reserve(threads);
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

} // namespace
} // namespace troupe::testing
