#include "tests/doubles/cuda/tests/fixture.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>
#ifdef TROUPE_HAS_cudnn
#include <cudnn.h>
#endif
#ifdef TROUPE_HAS_cusolver
#include <cusolverDn.h>
#endif
#ifdef TROUPE_HAS_cusparse
#include <cusparse.h>
#endif

#include <functional>

namespace troupe::sim {
namespace {

/// One library's functions, with the types of its handles and statuses erased.
struct api {
  std::string prefix;
  std::size_t usage::*count;
  std::function<int(void*&)> create;
  std::function<int(void*)> destroy;
  std::function<int(void*, cudaStream_t)> set_stream;
  std::function<int(void*, cudaStream_t*)> get_stream;
};

template <class Status, class Handle>
api describe(const char* prefix, std::size_t usage::*count, Status (*create)(Handle*),
             Status (*destroy)(Handle), Status (*set_stream)(Handle, cudaStream_t),
             Status (*get_stream)(Handle, cudaStream_t*)) {
  return {
      prefix,
      count,
      [=](void*& handle) {
        Handle made = nullptr;
        const Status status = create(&made);
        handle = made;
        return status;
      },
      [=](void* handle) { return destroy(static_cast<Handle>(handle)); },
      [=](void* handle, cudaStream_t to) { return set_stream(static_cast<Handle>(handle), to); },
      [=](void* handle, cudaStream_t* to) { return get_stream(static_cast<Handle>(handle), to); }};
}

#define DESCRIBE(prefix, count)                                                                    \
  describe(#prefix, &usage::count, prefix##Create, prefix##Destroy, prefix##SetStream,             \
           prefix##GetStream)

std::vector<api> all_libraries() {
  std::vector<api> all{DESCRIBE(cublas, blas_handles)};
#ifdef TROUPE_HAS_cudnn
  all.push_back(DESCRIBE(cudnn, dnn_handles));
#endif
#ifdef TROUPE_HAS_cusolver
  all.push_back(DESCRIBE(cusolverDn, solver_handles));
#endif
#ifdef TROUPE_HAS_cusparse
  all.push_back(DESCRIBE(cusparse, sparse_handles));
#endif
  return all;
}

class each_library : public fixture, public testing::WithParamInterface<api> {
protected:
  void SetUp() override {
    start();
    EXPECT_EQ(library.create(handle), 0);
  }

  const api& library = GetParam();
  void* handle = nullptr;
};

INSTANTIATE_TEST_SUITE_P(, each_library, testing::ValuesIn(all_libraries()),
                         [](const auto& test) { return test.param.prefix; });

TEST_P(each_library, starts_on_the_null_stream) {
  cudaStream_t bound = first;
  EXPECT_EQ(library.get_stream(handle, &bound), 0);
  EXPECT_EQ(bound, nullptr);
  EXPECT_EQ(library.set_stream(handle, second), 0);
  EXPECT_EQ(library.get_stream(handle, &bound), 0);
  EXPECT_EQ(bound, second);
}

TEST_P(each_library, destroying_a_handle_waits_for_the_device) {
  EXPECT_EQ(in_use(0).*library.count, 1U);
  hold(first);
  record(first);
  expect_wait_for_first((library.prefix + "Destroy").c_str(),
                        [&] { return library.destroy(handle); });
  EXPECT_EQ(in_use(0).*library.count, 0U);
  EXPECT_NE(library.destroy(handle), 0);
  expect_report("the handle is destroyed");
}

TEST_P(each_library, is_tied_to_its_device) {
  EXPECT_CUDA(cudaSetDevice(1));
  cudaStream_t remote = make_stream();
  EXPECT_NE(library.destroy(handle), 0);
  expect_report("the handle is on device 0, but device 1 is current");
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_NE(library.set_stream(handle, remote), 0);
  expect_report("the handle is on device 0, but stream 2 is on device 1");
}

TEST_P(each_library, reports_two_threads_inside_one_handle) {
  void* other = nullptr;
  EXPECT_EQ(library.create(other), 0);
  const std::string function = library.prefix + "SetStream";
  hold_calls(function);
  auto inside = in_background([&] { return library.set_stream(handle, first); });
  await_calls(function, 1);
  cudaStream_t bound = nullptr;
  EXPECT_EQ(library.get_stream(other, &bound), 0);
  EXPECT_EQ(library.get_stream(handle, &bound), 0);
  expect_report("GetStream: another thread is using the handle");
  release_calls(function);
  EXPECT_EQ(inside.get(), 0);
}

TEST_P(each_library, must_be_set_up_and_destroyed_outside_a_capture) {
  void* other = nullptr;
  const auto spoils_a_capture = [&](const std::function<int()>& misuse, const char* pattern) {
    begin(first);
    EXPECT_NE(misuse(), 0);
    expect_report(pattern);
    end(first, cudaErrorStreamCaptureInvalidated);
  };
  spoils_a_capture([&] { return library.create(other); }, "thread that has begun a capture");
  spoils_a_capture([&] { return library.set_stream(handle, first); }, "binding a handle");
  spoils_a_capture([&] { return library.destroy(handle); }, "waits for all of device 0");

  begin(first);
  EXPECT_EQ(in_background([&] { return library.create(other); }).get(), 0);
  end(first);
  begin(first, cudaStreamCaptureModeGlobal);
  EXPECT_NE(in_background([&] { return library.create(other); }).get(), 0);
  expect_report("unsafe call");
}

using libraries = fixture;

TEST_F(libraries, blas_lt_has_handles_of_its_own) {
  cublasLtHandle_t handle = nullptr;
  EXPECT_EQ(cublasLtCreate(&handle), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(in_use(0).blas_lt_handles, 1U);
  EXPECT_STREQ(cublasLtGetStatusName(cublasDestroy(reinterpret_cast<cublasHandle_t>(handle))),
               "CUBLAS_STATUS_NOT_INITIALIZED");
  expect_report("never created");
  hold(first);
  record(first);
  expect_wait_for_first("cublasLtDestroy", [&] { return cublasLtDestroy(handle); });
  EXPECT_EQ(in_use(0).blas_lt_handles, 0U);
}

#ifdef TROUPE_HAS_cudnn
TEST_F(libraries, only_the_first_dnn_handle_must_be_created_alone) {
  const auto create_two_at_once = [] {
    const auto create = [] {
      cudnnHandle_t handle = nullptr;
      return cudnnCreate(&handle);
    };
    const std::uint64_t before = calls("cudnnCreate");
    hold_calls("cudnnCreate");
    auto one = in_background(create);
    auto two = in_background(create);
    await_calls("cudnnCreate", before + 2);
    release_calls("cudnnCreate");
    EXPECT_STREQ(cudnnGetErrorString(one.get()), "CUDNN_STATUS_SUCCESS");
    EXPECT_EQ(two.get(), CUDNN_STATUS_SUCCESS);
  };
  create_two_at_once();
  expect_report("cudnnCreate: .* before the first one is finished");
  create_two_at_once();
}
#endif

} // namespace
} // namespace troupe::sim
