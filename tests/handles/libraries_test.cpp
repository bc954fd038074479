// What the handles of all the libraries have in common.

#include "tests/handles/fixture.hpp"
#include "troupe/cuda.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>

namespace troupe::testing {
namespace {

struct library {
  const char* name;
  std::string prefix; ///< Of the functions Create, Destroy and SetStream.
  void* (*lend)(task&);
  cudaStream_t (*bound_stream)(void* handle); ///< Null if its handles have no stream.
  std::size_t sim::usage::*live;
  int no_memory; ///< Statuses.
  int broken;
};

template <auto& Lend>
void* lend(task& t) {
  return Lend(t);
}

template <class Handle, auto GetStream>
cudaStream_t bound_stream(void* handle) {
  cudaStream_t bound = nullptr;
  cuda::check(GetStream(static_cast<Handle>(handle), &bound), "GetStream");
  return bound;
}

const std::vector<library> libraries{
    {"blas", "cublas", lend<cuda::blas>, bound_stream<cublasHandle_t, cublasGetStream>,
     &sim::usage::blas_handles, CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_INTERNAL_ERROR},
    {"blas_lt", "cublasLt", lend<cuda::blas_lt>, nullptr, &sim::usage::blas_lt_handles,
     CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_INTERNAL_ERROR},
#ifdef TROUPE_HAS_CUDNN
    {"dnn", "cudnn", lend<cuda::dnn>, bound_stream<cudnnHandle_t, cudnnGetStream>,
     &sim::usage::dnn_handles, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
     CUDNN_STATUS_INTERNAL_ERROR},
#endif
#ifdef TROUPE_HAS_CUSOLVER
    {"solver", "cusolverDn", lend<cuda::solver>,
     bound_stream<cusolverDnHandle_t, cusolverDnGetStream>, &sim::usage::solver_handles,
     CUSOLVER_STATUS_ALLOC_FAILED, CUSOLVER_STATUS_INTERNAL_ERROR},
#endif
#ifdef TROUPE_HAS_CUSPARSE
    {"sparse", "cusparse", lend<cuda::sparse>, bound_stream<cusparseHandle_t, cusparseGetStream>,
     &sim::usage::sparse_handles, CUSPARSE_STATUS_ALLOC_FAILED, CUSPARSE_STATUS_INTERNAL_ERROR},
#endif
};

class handle : public handles, public ::testing::WithParamInterface<library> {
protected:
  void TearDown() override {
    handles::TearDown();
    EXPECT_EQ(live(0) + live(1), 0U);
  }

  /// The stream's handle, which must be bound to it.
  void* lent_by(const stream& on) const {
    return result_on(on, [this](task& t) {
      void* lent = lib.lend(t);
      if (lib.bound_stream != nullptr) {
        EXPECT_EQ(lib.bound_stream(lent), t.native_stream());
      }
      return lent;
    });
  }

  [[nodiscard]] std::size_t live(int device = 0) const { return sim::in_use(device).*lib.live; }

  const library& lib = GetParam();
  const std::string create = lib.prefix + "Create";
  const std::string destroy = lib.prefix + "Destroy";
};

INSTANTIATE_TEST_SUITE_P(each, handle, ::testing::ValuesIn(libraries),
                         [](const auto& run) { return run.param.name; });

TEST_P(handle, is_made_on_first_use_and_kept) {
  s.run([](task&) {});
  EXPECT_EQ(live(), 0U);

  void* from_a_queued_task = nullptr;
  s.submit([&](task& t) { from_a_queued_task = lib.lend(t); }).sync().get();
  EXPECT_EQ(lent_by(s), from_a_queued_task);
  EXPECT_EQ(sim::calls(create), 1U);
  EXPECT_EQ(s.stats().resources, 1U);
}

TEST_P(handle, belongs_to_one_stream_and_its_device) {
  const stream beside = gpu.make_stream();
  EXPECT_NE(lent_by(s), lent_by(beside));
  const stream elsewhere = rt->device("cuda:1").make_stream();
  lent_by(elsewhere);
  EXPECT_EQ(live(1), 1U);
}

TEST_P(handle, is_destroyed_once_when_its_stream_has_closed) {
  lent_by(s);
  s.close().get();
  sim::await_calls(destroy, 1);
  rt.reset();
  EXPECT_EQ(sim::calls(destroy), 1U);
}

TEST_P(handle, is_shared_by_all_who_adopt_a_stream) {
  cudaStream_t native = host_stream();
  stream first = gpu.adopt_stream(native);
  const stream second = gpu.adopt_stream(native);
  void* shared = lent_by(first);
  first = {};
  EXPECT_EQ(lent_by(second), shared);
  EXPECT_EQ(sim::calls(create), 1U);
}

TEST_P(handle, follows_its_only_user_to_another_stream) {
  stream moving = gpu.adopt_stream(host_stream());
  void* before = lent_by(moving);
  cudaStream_t target = host_stream();
  moving.rebind(target).get();

  EXPECT_EQ(moving.native(), target);
  EXPECT_EQ(lent_by(moving), before);
  EXPECT_EQ(sim::calls(create), 1U);
  EXPECT_EQ(sim::calls(destroy), 0U);
}

TEST_P(handle, stays_with_the_other_users_when_one_rebinds) {
  cudaStream_t native = host_stream();
  const stream staying = gpu.adopt_stream(native);
  stream moving = gpu.adopt_stream(native);
  void* shared = lent_by(staying);
  moving.rebind(host_stream());

  EXPECT_NE(lent_by(moving), shared);
  EXPECT_EQ(lent_by(staying), shared);
}

TEST_P(handle, may_first_be_used_in_the_middle_of_a_capture) {
  buffer out = filled(s, 2, 0);
  void* captured = nullptr;
  const auto body = [&](task& t, view<std::uint8_t> to) {
    launch_fill(t, to.data(), 1, 2);
    captured = lib.lend(t);
    launch_fill(t, to.data() + 1, 2, 1);
  };
  const graph recorded = s.capture({}, body, overwrite<std::uint8_t>(out)).get();
  EXPECT_EQ(contents(s, out), (bytes{0, 0}));

  s.launch(recorded);
  EXPECT_EQ(contents(s, out), (bytes{1, 2}));
  EXPECT_EQ(lent_by(s), captured);
}

TEST_P(handle, is_lent_in_the_hosts_capture_only_if_it_exists_already) {
  cudaStream_t native = host_stream();
  const stream adopted = gpu.adopt_stream(native);
  const auto in_capture = [&](const auto& body) {
    const capture_scope scope{adopted, {}};
    cudaGraph_t captured = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
    body();
    ASSERT_EQ(cudaStreamEndCapture(native, &captured), cudaSuccess);
    EXPECT_EQ(cudaGraphDestroy(captured), cudaSuccess);
  };

  in_capture([&] { EXPECT_ERROR(lent_by(adopted), not_supported, "before the capture begins"); });
  void* made = lent_by(adopted);
  in_capture([&] { EXPECT_EQ(lent_by(adopted), made); });
}

TEST_P(handle, that_cannot_be_made_fails_one_task_and_is_tried_again) {
  fail_every_attempt(create, lib.no_memory);
  EXPECT_ERROR(lent_by(s), out_of_memory, create);
  fail_every_attempt(create, lib.broken);
  EXPECT_ERROR(s.submit(lib.lend).sync().get(), task_failed, "STATUS_INTERNAL_ERROR");
  EXPECT_EQ(s.stats().resources, 0U);

  lent_by(s);
  EXPECT_EQ(live(), 1U);
}

TEST_P(handle, takes_its_memory_from_the_cache_if_the_driver_has_no_other) {
  start({.memory_bytes = 1024 * mib});
  (void)s.allocate(1020 * mib);
  lent_by(s);
  EXPECT_EQ(live(), 1U);
  EXPECT_LT(gpu.stats().reserved_bytes, 1020 * mib);
}

TEST_F(handles, a_resource_that_is_made_at_the_second_attempt_leaves_no_error_behind) {
  struct allocates {
    allocates() {
      void* own = nullptr;
      if (cudaMalloc(&own, kib) != cudaSuccess)
        throw std::bad_alloc{};
      cudaFree(own);
    }
  };
  sim::fail_call("cudaMalloc", cudaErrorMemoryAllocation);
  EXPECT_NO_THROW(s.submit([](task& t) { t.resource<allocates>(); }).sync().get());
}

TEST_P(handle, is_refused_on_the_cpu) {
  EXPECT_ERROR(lent_by(rt->device("cpu").make_stream()), not_supported, "runs on cpu");
  EXPECT_EQ(sim::calls(create), 0U);
}

class bound_handle : public handle {};

std::vector<library> libraries_with_streams() {
  std::vector<library> chosen = libraries;
  std::erase_if(chosen, [](const library& each) { return each.bound_stream == nullptr; });
  return chosen;
}

INSTANTIATE_TEST_SUITE_P(each, bound_handle, ::testing::ValuesIn(libraries_with_streams()),
                         [](const auto& run) { return run.param.name; });

TEST_P(bound_handle, that_cannot_be_bound_is_destroyed) {
  fail_every_attempt(lib.prefix + "SetStream", lib.broken);
  EXPECT_ERROR(lent_by(s), driver_failed, "SetStream");
  sim::await_calls(destroy, 3);
  lent_by(s);
  EXPECT_EQ(sim::calls(create), 4U);
}

#ifdef TROUPE_HAS_CUDNN
void await_blocked(pid_t thread) {
  for (std::string state; state.find(") S ") == std::string::npos; std::this_thread::yield()) {
    std::ifstream file{"/proc/self/task/" + std::to_string(thread) + "/stat"};
    std::getline(file, state);
  }
}

/// Prints the number of calls to cudnnCreate that began while the first was stalled.
[[noreturn]] void race_for_the_first_dnn_handle(runtime& rt) {
  std::array<stream, 4> racers;
  for (stream& each : racers)
    each = rt.device("cuda:0").make_stream();

  sim::hold_calls("cudnnCreate");
  for (const stream& each : racers) {
    const gate asking;
    pid_t thread = 0;
    each.submit([&thread, asking](task& t) {
      thread = gettid();
      asking.open();
      cuda::dnn(t);
    });
    asking.wait();
    sim::await_calls("cudnnCreate", 1);
    await_blocked(thread);
  }
  const std::uint64_t begun = sim::calls("cudnnCreate");
  sim::release_calls("cudnnCreate");
  sim::await_calls("cudnnCreate", racers.size());
  std::cerr << begun << " began" << std::endl;
  std::_Exit(0);
}

// Only a process's first handle is special, so this needs a process of its own.
TEST_F(handles, the_first_dnn_handle_is_finished_before_another_begins) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(race_for_the_first_dnn_handle(*rt), ::testing::ExitedWithCode(0), "1 began");
}
#endif

} // namespace
} // namespace troupe::testing
