// The handles of ROCm's libraries, over their stand-ins.

#include "tests/hip/hip_backend.hpp"
#include "troupe/hip.hpp"
#include "troupe/hip/eigen.hpp"

namespace troupe::testing {
namespace {

using hip_handles = hip_backend;

void expect_every_handle_on_its_stream(task& t) {
  std::array<hipStream_t, 5> bound{hip::eigen_device(t).stream()};
  hip::check(rocblas_get_stream(hip::blas(t), &bound[1]), "rocblas_get_stream");
  hip::check(miopenGetStream(hip::dnn(t), &bound[2]), "miopenGetStream");
  hip::check(hipsolverGetStream(hip::solver(t), &bound[3]), "hipsolverGetStream");
  hip::check(hipsparseGetStream(hip::sparse(t), &bound[4]), "hipsparseGetStream");
  EXPECT_THAT(bound, ::testing::Each(hip::stream(t)));
  EXPECT_NE(hip::blas_lt(t), nullptr);
}

TEST_F(hip_handles, are_made_once_for_a_stream_and_move_when_it_is_rebound) {
  stream adopted = gpu.adopt_stream(host_stream());
  adopted.run(expect_every_handle_on_its_stream);
  adopted.submit(expect_every_handle_on_its_stream).sync().get();
  adopted.rebind(host_stream()).get();
  adopted.run(expect_every_handle_on_its_stream);
  for (const char* create : {"rocblas_create_handle", "hipblasLtCreate", "miopenCreate",
                             "hipsolverCreate", "hipsparseCreate", "hipGetDeviceProperties"})
    EXPECT_EQ(sim::calls(create), 1U) << create;
}

TEST_F(hip_handles, blas_has_one_for_each_mode_with_the_streams_workspace) {
  s.run([](task& t) {
    for (const auto& [mode, wanted] : {std::pair{hip::blas_mode::standard, rocblas_default_math},
                                       std::pair{hip::blas_mode::xf32, rocblas_xf32_xdl_math_op}}) {
      rocblas_math_mode math{};
      hip::check(rocblas_get_math_mode(hip::blas(t, mode), &math), "rocblas_get_math_mode");
      EXPECT_EQ(math, wanted);
      EXPECT_EQ(sim::blas_workspace(hip::blas(t, mode)), t.workspace(32 * mib));
    }
  });
  EXPECT_EQ(sim::in_use(0).blas_handles, 2U);
}

TEST_F(hip_handles, blas_may_first_be_needed_inside_a_capture) {
  const graph step =
      s.capture({}, [](task& t) { EXPECT_NE(sim::blas_workspace(hip::blas(t)), nullptr); }).get();
  s.launch(step).sync().get();
}

TEST_F(hip_handles, eigen_has_the_gpus_properties_and_the_streams_memory) {
  s.run([this](task& t) {
    const Eigen::GpuDevice& eigen = hip::eigen_device(t);
    EXPECT_EQ(eigen.getNumGpuMultiProcessors(), gpu.properties().multiprocessors);
    EXPECT_EQ(eigen.scratchpad(), t.workspace(1));
    EXPECT_NE(eigen.semaphore(), nullptr);
    EXPECT_EQ(sim::calls("hipMemsetAsync"), 1U);
  });
}

TEST_F(hip_handles, a_librarys_failure_keeps_its_kind_and_names_the_call) {
  s.run([](task& t) {
    fail_every_attempt("rocblas_create_handle", rocblas_status_memory_error);
    EXPECT_ERROR(hip::blas(t), out_of_memory, "rocblas_create_handle: rocblas_status_memory_error");
    sim::fail_call("hipblasLtCreate", HIPBLAS_STATUS_NOT_SUPPORTED);
    EXPECT_ERROR(hip::blas_lt(t), not_supported, "hipblasLtCreate: hipBLASLt status 7");
    fail_every_attempt("miopenCreate", miopenStatusAllocFailed);
    EXPECT_ERROR(hip::dnn(t), out_of_memory, "miopenCreate: miopenStatusAllocFailed");
    fail_every_attempt("hipsolverCreate", HIPSOLVER_STATUS_NOT_INITIALIZED);
    EXPECT_ERROR(hip::solver(t), driver_failed, "hipsolverCreate: hipSOLVER status 1");
    fail_every_attempt("hipsparseCreate", HIPSPARSE_STATUS_ALLOC_FAILED);
    EXPECT_ERROR(hip::sparse(t), out_of_memory, "hipsparseCreate: hipSPARSE status 2");
    expect_every_handle_on_its_stream(t);
  });
}

TEST_F(hip_handles, are_refused_on_another_kind_of_device) {
  rt->device("cpu").make_stream().run([](task& t) {
    EXPECT_ERROR(hip::dnn(t), not_supported, "a HIP stream is needed, but this task runs on cpu");
  });
  EXPECT_EQ(sim::calls("miopenCreate"), 0U);
}

} // namespace
} // namespace troupe::testing
