// The C interface's calls for allocations, streams and captures.

#include "tests/interop/c_interface.hpp"

#include <array>
#include <thread>
#include <vector>

namespace troupe::testing {
namespace {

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

} // namespace
} // namespace troupe::testing
