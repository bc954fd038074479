// The C interface's regions and sparse buffers.

#include "tests/interop/c_interface.hpp"
#include "tests/support/gate.hpp"
#include "troupe/detail/shared_runtime.hpp"
#include "troupe/troupe.hpp"

#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace troupe::testing {
namespace {

constexpr troupe_wait_options tried_once{.priority = 0, .has_timeout = 1, .timeout_ns = 0};

/// Long enough for a request to be served that should not be.
constexpr troupe_wait_options briefly{.priority = 0, .has_timeout = 1, .timeout_ns = 50'000'000};

class c_paging : public c_interface {
protected:
  void SetUp() override {
    c_interface::SetUp();
    if (stats().virtual_memory == 0)
      GTEST_SKIP() << "no virtual memory";
  }

  void TearDown() override {
    for (void* each : pointers)
      EXPECT_OK(troupe_free(gpu, each));
    std::ranges::for_each(regions, troupe_drop_region);
    c_interface::TearDown();
  }

  troupe_region* make_region(const char* name, troupe_region_options options = {}) {
    EXPECT_OK(troupe_make_region(gpu, name, &options, sizeof options, &regions.emplace_back()));
    return regions.back();
  }

  void* allocate(const troupe_region* in, std::size_t bytes) {
    EXPECT_OK(troupe_region_allocate(in, bytes, &pointers.emplace_back()));
    return pointers.back();
  }

  void* allocate_sparse(const troupe_budget* charged = nullptr) {
    EXPECT_OK(troupe_allocate_sparse(gpu, 1024 * mib, own, charged, &pointers.emplace_back()));
    return pointers.back();
  }

  static troupe_status try_hold(const troupe_region* wanted, troupe_access_mode mode,
                                troupe_residency** held) {
    troupe_future* asked = nullptr;
    EXPECT_OK(troupe_region_hold(wanted, mode, nullptr, 0, &asked));
    const troupe_status status = troupe_get_residency(asked, held);
    troupe_drop_future(asked);
    return status;
  }

  static troupe_residency* hold(const troupe_region* wanted, troupe_access_mode mode) {
    troupe_residency* held = nullptr;
    EXPECT_OK(try_hold(wanted, mode, &held));
    return held;
  }

  /// Leaves the work queued.
  void fill(const troupe_region* in, void* pointer, char byte, std::size_t bytes) const {
    troupe_residency* held = hold(in, TROUPE_ACCESS_WRITE);
    EXPECT_OK(troupe_record_region(held, own));
    EXPECT_OK(cudaMemsetAsync(pointer, byte, bytes, own));
    troupe_drop_residency(held);
  }

  [[nodiscard]] std::string download(const void* pointer, std::size_t bytes) const {
    std::string text(bytes, '?');
    EXPECT_OK(cudaMemcpyAsync(text.data(), pointer, bytes, cudaMemcpyDeviceToHost, own));
    EXPECT_OK(cudaStreamSynchronize(own));
    return text;
  }

  std::string read(const troupe_region* in, const void* pointer, std::size_t bytes) const {
    troupe_residency* held = hold(in, TROUPE_ACCESS_READ);
    EXPECT_OK(troupe_record_region(held, own));
    std::string text = download(pointer, bytes);
    troupe_drop_residency(held);
    return text;
  }

  static std::size_t evict(const troupe_region* leaving) {
    troupe_future* asked = nullptr;
    std::size_t bytes = 1;
    EXPECT_OK(troupe_region_evict(leaving, &asked));
    EXPECT_OK(troupe_get_evicted_bytes(asked, &bytes));
    troupe_drop_future(asked);
    return bytes;
  }

  static troupe_region_stats stats_of(const troupe_region* region) {
    troupe_region_stats now{};
    EXPECT_OK(troupe_get_region_stats(region, &now, sizeof now));
    return now;
  }

  [[nodiscard]] std::size_t committed_bytes(const void* sparse) const {
    troupe_sparse_stats now{};
    EXPECT_OK(troupe_get_sparse_stats(gpu, sparse, &now, sizeof now));
    EXPECT_EQ(now.page_bytes, 2 * mib);
    return now.committed_bytes;
  }

  troupe_status commit(void* sparse, troupe_range part, troupe_wait_options options = {}) const {
    return troupe_commit(gpu, sparse, &part, 1, &options, sizeof options, nullptr);
  }

  cudaStream_t own = pool_stream();
  std::vector<troupe_region*> regions;
  std::vector<void*> pointers;
};

TEST_F(c_interface, pages_only_with_virtual_memory) {
  const troupe_status expected = stats().virtual_memory != 0 ? TROUPE_OK : TROUPE_NOT_SUPPORTED;
  troupe_region* region = nullptr;
  void* sparse = nullptr;
  EXPECT_EQ(troupe_make_region(gpu, "model", nullptr, 0, &region), expected);
  EXPECT_EQ(troupe_allocate_sparse(gpu, mib, nullptr, nullptr, &sparse), expected);
  troupe_drop_region(region);
  EXPECT_OK(troupe_free(gpu, sparse));
}

TEST_F(c_paging, two_regions_take_turns_and_the_list_says_who_forced_whom) {
  const auto began = std::chrono::system_clock::now();
  troupe_region* first = make_region("first");
  troupe_region* second = make_region("second");
  void* a = allocate(first, 40 * mib);
  void* b = allocate(second, 40 * mib);
  fill(first, a, 'a', 4);
  fill(second, b, 'b', 4);
  EXPECT_EQ(read(first, a, 5), std::string("aaaa\0", 5));
  EXPECT_EQ(read(second, b, 4), "bbbb");

  const troupe_region_stats now = stats_of(first);
  EXPECT_EQ(now.bytes, 40 * mib);
  EXPECT_EQ(now.resident_bytes, 0U);
  EXPECT_EQ(now.loaded_bytes, 40 * mib);
  EXPECT_EQ(now.saved_bytes, 40 * mib); // The hold that only read left nothing to save.
  EXPECT_EQ(now.evicted_bytes, 80 * mib);
  EXPECT_EQ(now.evictions, 2U);
  troupe_paging_stats all{};
  EXPECT_OK(troupe_get_paging_stats(gpu, &all, sizeof all));
  EXPECT_EQ(all.bytes, 80 * mib);
  EXPECT_EQ(all.mapped_bytes, 40 * mib);
  EXPECT_GE(all.host_bytes, 40 * mib);

  eviction_info last;
  const auto keep = [](const troupe_eviction_info* each, void* context) {
    *static_cast<eviction_info*>(context) = {
        each->region, each->bytes, each->forced_by,
        std::chrono::system_clock::time_point{std::chrono::nanoseconds{each->at_ns}}};
  };
  EXPECT_OK(troupe_walk_evictions(gpu, keep, &last));
  EXPECT_EQ(last.region, "first");
  EXPECT_EQ(last.bytes, 40 * mib);
  EXPECT_THAT(last.forced_by, HasSubstr("second"));
  EXPECT_GE(last.at, began);
}

TEST_F(c_paging, a_hold_lasts_for_the_streams_that_were_recorded_in_either_way) {
  troupe_region* model = make_region("model");
  troupe_region* rival = make_region("rival");
  void* table = allocate(model, 40 * mib);
  allocate(rival, 40 * mib);
  EXPECT_EQ(troupe_record_stream(gpu, table, own), TROUPE_INVALID_ARGUMENT);

  for (const char byte : {'r', 'p', 'r'}) {
    troupe_residency* held = hold(model, TROUPE_ACCESS_WRITE);
    EXPECT_OK(byte == 'r' ? troupe_record_region(held, own)
                          : troupe_record_stream(gpu, table, own));
    EXPECT_EQ(evict(model), 0U); // Its fence must not end the record.
    sim::hold(own);
    EXPECT_OK(cudaMemsetAsync(table, byte, 1, own));
    troupe_drop_residency(held);
    EXPECT_EQ(troupe_region_restore(rival, &briefly, sizeof briefly, nullptr), TROUPE_TIMED_OUT);
    sim::release(own);
    EXPECT_OK(troupe_region_restore(rival, nullptr, 0, nullptr));
    EXPECT_EQ(stats_of(model).resident_bytes, 0U);
    EXPECT_EQ(read(model, table, 1), std::string(1, byte));
  }
}

TEST_F(c_paging, a_free_waits_for_a_stream_that_was_recorded_for_the_whole_region) {
  troupe_region* model = make_region("model");
  troupe_region* rival = make_region("rival");
  allocate(rival, 40 * mib);
  troupe_residency* held = hold(model, TROUPE_ACCESS_WRITE);
  EXPECT_OK(troupe_record_region(held, own));
  void* table = nullptr;
  EXPECT_OK(troupe_region_allocate(model, 40 * mib, &table));
  sim::hold(own);
  EXPECT_OK(cudaMemsetAsync(table, 1, 40 * mib, own));
  EXPECT_OK(troupe_free(gpu, table));
  EXPECT_EQ(troupe_region_restore(rival, &briefly, sizeof briefly, nullptr), TROUPE_TIMED_OUT);
  sim::release(own);
  EXPECT_OK(troupe_region_restore(rival, nullptr, 0, nullptr));
  troupe_drop_residency(held);
  EXPECT_EQ(troupe_free(gpu, table), TROUPE_INVALID_ARGUMENT);
}

TEST_F(c_paging, a_residency_outlasts_its_region_and_one_that_is_not_taken_ends) {
  troupe_region* model = make_region("model");
  troupe_region* rival = make_region("rival");
  void* table = allocate(model, 40 * mib);
  allocate(rival, 40 * mib);
  troupe_future* asked = nullptr;
  EXPECT_OK(troupe_region_hold(model, TROUPE_ACCESS_READ, nullptr, 0, &asked));
  EXPECT_OK(troupe_future_wait(asked));
  std::size_t bytes = 0;
  EXPECT_EQ(troupe_get_evicted_bytes(asked, &bytes), TROUPE_INVALID_ARGUMENT);
  EXPECT_EQ(troupe_region_restore(rival, &tried_once, sizeof tried_once, nullptr),
            TROUPE_TIMED_OUT);
  troupe_drop_future(asked);
  EXPECT_OK(troupe_region_restore(rival, nullptr, 0, nullptr));

  troupe_residency* held = hold(model, TROUPE_ACCESS_READ);
  troupe_drop_region(std::exchange(regions.front(), nullptr));
  EXPECT_OK(troupe_record_region(held, own));
  EXPECT_EQ(download(table, 1), std::string(1, '\0'));
  troupe_drop_residency(held);
}

TEST_F(c_paging, a_graph_that_was_captured_under_one_hold_runs_under_another) {
  troupe_region* model = make_region("model");
  void* table = allocate(model, mib);
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t runnable = nullptr;
  troupe_residency* held = hold(model, TROUPE_ACCESS_WRITE);
  EXPECT_OK(troupe_before_capture(gpu));
  EXPECT_OK(cudaStreamBeginCapture(own, cudaStreamCaptureModeGlobal));
  EXPECT_OK(troupe_record_region(held, own));
  EXPECT_OK(cudaMemsetAsync(table, 'g', 1, own));
  troupe_drop_residency(held);
  EXPECT_OK(cudaStreamEndCapture(own, &captured));
  EXPECT_OK(troupe_after_capture(gpu));
  EXPECT_OK(cudaGraphInstantiate(&runnable, captured, 0));

  held = hold(model, TROUPE_ACCESS_WRITE);
  EXPECT_OK(troupe_record_region(held, own));
  EXPECT_OK(cudaGraphLaunch(runnable, own));
  troupe_drop_residency(held);
  EXPECT_EQ(evict(model), mib);
  EXPECT_EQ(read(model, table, 1), "g");
  EXPECT_OK(cudaGraphExecDestroy(runnable));
  EXPECT_OK(cudaGraphDestroy(captured));
}

TEST_F(c_paging, loads_a_file_until_it_is_cut) {
  const std::string path = ::testing::TempDir() + "troupe-c-load-" + std::to_string(getpid());
  std::ofstream{path} << "header, weights";
  troupe_region* model = make_region("model");
  const troupe_range tail{8, SIZE_MAX};
  const troupe_range too_far{8, 8};
  void* refused = &refused;
  EXPECT_OK(troupe_region_load(model, path.c_str(), nullptr, &pointers.emplace_back()));
  EXPECT_OK(troupe_region_load(model, path.c_str(), &tail, &pointers.emplace_back()));
  EXPECT_EQ(troupe_region_load(model, path.c_str(), &too_far, &refused), TROUPE_INVALID_ARGUMENT);
  EXPECT_EQ(refused, nullptr);

  troupe_allocation found{};
  EXPECT_EQ(troupe_find_allocation(pointers[0], &found, sizeof found), 1);
  EXPECT_EQ(found.requested_bytes, 15U);
  EXPECT_EQ(found.stream, nullptr);
  EXPECT_EQ(read(model, pointers[1], 7), "weights");
  EXPECT_OK(troupe_region_evict(model, nullptr));
  EXPECT_EQ(stats_of(model).saved_bytes, 0U);

  std::ofstream{path} << "cut";
  troupe_residency* held = nullptr;
  EXPECT_EQ(try_hold(model, TROUPE_ACCESS_READ, &held), TROUPE_CONTENTS_LOST);
  EXPECT_THAT(troupe_last_error(), HasSubstr(path));
  unlink(path.c_str());
}

TEST_F(c_paging, what_was_discarded_can_only_be_overwritten) {
  troupe_region* scratch = make_region(
      "scratch", {.priority = 0, .budget = nullptr, .on_eviction = TROUPE_EVICTION_DISCARD});
  void* table = allocate(scratch, mib);
  fill(scratch, table, 'a', 1);
  EXPECT_EQ(evict(scratch), mib);
  troupe_residency* held = nullptr;
  EXPECT_EQ(try_hold(scratch, TROUPE_ACCESS_WRITE, &held), TROUPE_CONTENTS_LOST);
  EXPECT_THAT(troupe_last_error(), HasSubstr("scratch"));

  held = hold(scratch, TROUPE_ACCESS_OVERWRITE);
  EXPECT_OK(troupe_record_region(held, own));
  EXPECT_OK(cudaMemsetAsync(table, 'b', mib, own));
  troupe_drop_residency(held);
  EXPECT_EQ(read(scratch, table, 1), "b");
}

TEST_F(c_paging, regions_and_commits_are_charged_to_their_budget) {
  troupe_budget* tenant = nullptr;
  EXPECT_OK(troupe_make_budget(gpu, "tenant", 4 * mib, &tenant));
  troupe_region* model =
      make_region("model", {.priority = 0, .budget = tenant, .on_eviction = TROUPE_EVICTION_SAVE});
  void* cache = allocate_sparse(tenant);
  troupe_drop_budget(tenant);
  allocate(model, 6 * mib);
  EXPECT_EQ(troupe_region_restore(model, nullptr, 0, nullptr), TROUPE_OVER_BUDGET);

  const std::array<troupe_range, 3> layers{{{0, 1}, {100 * mib, 1}, {200 * mib, 1}}};
  EXPECT_EQ(troupe_commit(gpu, cache, layers.data(), 3, nullptr, 0, nullptr), TROUPE_OVER_BUDGET);
  EXPECT_EQ(committed_bytes(cache), 0U);
  EXPECT_OK(troupe_commit(gpu, cache, layers.data(), 2, nullptr, 0, nullptr));
  EXPECT_EQ(committed_bytes(cache), 4 * mib);
  EXPECT_EQ(commit(cache, layers[2], tried_once), TROUPE_TIMED_OUT);
}

TEST_F(c_paging, a_decommit_waits_for_the_buffers_stream_and_for_those_that_were_recorded) {
  void* cache = allocate_sparse();
  void* rival = allocate_sparse();
  cudaStream_t side = pool_stream();
  EXPECT_OK(troupe_record_stream(gpu, cache, side));
  const troupe_range most{0, 40 * mib};
  for (cudaStream_t user : {own, side, own, side}) {
    EXPECT_OK(commit(cache, most));
    sim::hold(user);
    EXPECT_OK(cudaMemsetAsync(cache, 1, most.count, user));
    EXPECT_OK(troupe_decommit(gpu, cache, &most, 1));
    EXPECT_EQ(commit(rival, most, briefly), TROUPE_TIMED_OUT);

    troupe_future* asked = nullptr;
    EXPECT_OK(troupe_commit(gpu, rival, &most, 1, nullptr, 0, &asked));
    sim::release(user);
    EXPECT_OK(troupe_future_wait(asked));
    troupe_drop_future(asked);
    EXPECT_OK(troupe_decommit(gpu, rival, &most, 1));
  }
}

TEST_F(c_paging, holds_commits_and_plain_allocations_get_each_others_memory) {
  troupe_region* model = make_region("model");
  void* table = allocate(model, 40 * mib);
  void* cache = allocate_sparse();
  const troupe_range most{0, 40 * mib};
  void* plain = nullptr;
  EXPECT_OK(troupe_allocate(gpu, 40 * mib, own, &plain));
  EXPECT_OK(troupe_free(gpu, plain));
  fill(model, table, 'a', 1);
  EXPECT_OK(commit(cache, most));
  EXPECT_OK(troupe_decommit(gpu, cache, &most, 1));
  EXPECT_EQ(read(model, table, 1), "a");
  EXPECT_OK(troupe_allocate(gpu, 40 * mib, own, &plain)); // There is nothing to save.
  EXPECT_OK(troupe_free(gpu, plain));

  fill(model, table, 'b', 1);
  troupe_budget* tenant = nullptr;
  troupe_future* asked = nullptr;
  EXPECT_OK(troupe_make_budget(gpu, "tenant", 40 * mib, &tenant));
  EXPECT_OK(troupe_reserve(tenant, 40 * mib, nullptr, 0, &asked));
  EXPECT_OK(troupe_future_wait(asked));
  troupe_drop_future(asked);
  troupe_drop_budget(tenant);
  EXPECT_EQ(read(model, table, 1), "b");
}

TEST_F(c_paging, a_plain_allocation_waits_for_a_save_and_keeps_its_alignment) {
  troupe_region* model = make_region("model");
  void* table = allocate(model, 40 * mib);
  fill(model, table, 'a', 1);
  const troupe_allocation_options aligned{
      .alignment = 2 * mib, .budget = nullptr, .transient_stream = 0};
  void* plain = nullptr;
  EXPECT_OK(troupe_allocate(gpu, 1, own, &pointers.emplace_back())); // The next must be padded.
  EXPECT_OK(troupe_allocate_with(gpu, 40 * mib, own, &aligned, sizeof aligned, &plain));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(plain) % aligned.alignment, 0U);
  EXPECT_EQ(stats_of(model).saved_bytes, 40 * mib);

  sim::hold(own); // Its work keeps it after the free, as for any other pointer.
  EXPECT_OK(cudaMemsetAsync(plain, 'p', 40 * mib, own));
  EXPECT_OK(troupe_free(gpu, plain));
  EXPECT_EQ(troupe_region_restore(model, &briefly, sizeof briefly, nullptr), TROUPE_TIMED_OUT);
  sim::release(own);
  EXPECT_EQ(read(model, table, 1), "a");
}

/// A task of the same runtime, which keeps most of the limit in a region until `end` is opened.
struct running_task {
  running_task() {
    const gate begun;
    worker.submit(
        [begun, end = end](task&) {
          begun.open();
          end.wait();
        },
        std::vector<access>{troupe::read(weights)});
    begun.wait();
  }

  ~running_task() {
    end.open();
    worker.close().get();
  }

  device gpu = detail::process_runtime().device("cuda:0");
  stream worker = gpu.make_stream();
  region model = gpu.make_region("model");
  buffer weights = model.allocate(40 * mib);
  gate end;
};

TEST_F(c_paging, a_plain_allocation_waits_in_line_for_a_task_that_keeps_a_region) {
  const running_task rival;
  const std::jthread ender{[&](const std::stop_token& stop) {
    while (stats().waiters == 0 && !stop.stop_requested())
      std::this_thread::yield();
    rival.end.open();
  }};
  EXPECT_OK(troupe_allocate(gpu, 40 * mib, own, &pointers.emplace_back()));
  EXPECT_TRUE(rival.end.is_open());
  EXPECT_EQ(rival.model.stats().resident_bytes, 0U);
}

TEST_F(c_paging, a_trim_does_not_wait_for_a_task_that_may_be_waiting_for_its_caller) {
  const running_task rival;
  void* plain = nullptr;
  std::size_t trimmed = 0;
  EXPECT_OK(troupe_allocate(gpu, 8 * mib, own, &plain));
  EXPECT_OK(cudaMemsetAsync(plain, 'p', 8 * mib, own));
  EXPECT_OK(troupe_free(gpu, plain));
  EXPECT_OK(troupe_trim(gpu, &trimmed));
  EXPECT_GE(trimmed, 8 * mib);
}

TEST_F(c_paging, refuses_bad_arguments_by_name) {
  const auto refused = [](troupe_status status) {
    return status == TROUPE_INVALID_ARGUMENT ? troupe_last_error() : "not refused";
  };
  troupe_region* model = make_region("model");
  void* table = allocate(model, 1);
  void* cache = allocate_sparse();
  void* pointer = nullptr;
  troupe_region* region = nullptr;
  EXPECT_EQ(allocate(model, 0), nullptr);
  EXPECT_THAT(refused(troupe_make_region(gpu, nullptr, nullptr, 0, &region)), HasSubstr("name"));
  EXPECT_THAT(refused(troupe_region_allocate(nullptr, 1, &pointer)), HasSubstr("region"));
  EXPECT_THAT(refused(troupe_region_load(model, nullptr, nullptr, &pointer)), HasSubstr("path"));
  EXPECT_THAT(refused(troupe_region_hold(model, TROUPE_ACCESS_READ, nullptr, 0, nullptr)),
              HasSubstr("future"));
  EXPECT_THAT(refused(troupe_record_region(nullptr, own)), HasSubstr("residency"));
  EXPECT_THAT(refused(commit(table, {0, 1})), HasSubstr("not a live sparse buffer"));
  EXPECT_THAT(refused(troupe_decommit(gpu, cache, nullptr, 1)), HasSubstr("ranges"));
  EXPECT_EQ(commit(cache, {1024 * mib, 1}), TROUPE_INVALID_ARGUMENT);
  EXPECT_OK(troupe_commit(gpu, cache, nullptr, 0, nullptr, 0, nullptr));
  troupe_drop_residency(nullptr);
}

} // namespace
} // namespace troupe::testing
