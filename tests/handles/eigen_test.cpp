// The Eigen device's side of things. Its kernels need nvcc and a GPU.

#define EIGEN_USE_GPU
#include "tests/handles/fixture.hpp"
#include "troupe/cuda.hpp"

namespace troupe::testing {
namespace {

using eigen_device = handles;

TEST_F(eigen_device, is_made_once_and_describes_its_stream_and_gpu) {
  start({.compute_major = 9});
  const auto* first = result_on(s, [](task& t) { return &cuda::eigen_device(t); });
  s.run([&](task& t) {
    const Eigen::GpuDevice& lent = cuda::eigen_device(t);
    EXPECT_EQ(&lent, first);
    EXPECT_EQ(lent.stream(), s.native());
    EXPECT_EQ(lent.majorDeviceVersion(), 9);
    EXPECT_EQ(lent.getNumGpuMultiProcessors(), gpu.properties().multiprocessors);
  });
  EXPECT_EQ(s.stats().resources, 1U);
}

TEST_F(eigen_device, has_every_task_that_uses_it_check_its_launches) {
  const auto checks_in = [&](auto body) {
    const std::uint64_t before = sim::calls("cudaGetLastError");
    s.submit(body).sync().get();
    return sim::calls("cudaGetLastError") - before;
  };
  checks_in(cuda::eigen_device);
  EXPECT_EQ(checks_in(cuda::eigen_device), checks_in([](task&) {}) + 1);
}

TEST_F(eigen_device, takes_its_scratchpad_and_temporaries_from_troupe) {
  s.run([&](task& t) {
    const Eigen::GpuDevice& lent = cuda::eigen_device(t);
    EXPECT_EQ(lent.scratchpad(), t.workspace(Eigen::kGpuScratchSize));
    const std::size_t scratch = gpu.stats().live_bytes;
    EXPECT_GT(scratch, std::size_t{Eigen::kGpuScratchSize});

    void* temporary = lent.allocate(mib);
    EXPECT_EQ(gpu.stats().live_bytes, scratch + mib);
    lent.deallocate(temporary);
  });
  EXPECT_GT(s.stats().workspace_bytes, std::size_t{Eigen::kGpuScratchSize});
  s.close().get();
  gpu.trim().get(); // A free by pointer may be a message to the device's actor, as this is.
  EXPECT_EQ(gpu.stats().live_bytes, 0U);
}

void fill_through_a_temporary(task& t, view<std::uint8_t> out) {
  const Eigen::GpuDevice& lent = cuda::eigen_device(t);
  void* temporary = lent.allocate(4 * mib);
  lent.memset(temporary, 7, out.size());
  lent.memcpy(out.data(), temporary, out.size());
  lent.deallocate(temporary);
}

TEST_F(eigen_device, keeps_a_freed_temporary_until_its_work_has_run) {
  buffer out = s.allocate(16);
  sim::hold(s.native());
  s.run(fill_through_a_temporary, overwrite<std::uint8_t>(out));
  gpu.trim().get();
  const stream other = gpu.make_stream();
  const buffer rival = filled(other, 4 * mib, 9);
  other.sync().get();
  sim::release(s.native());
  EXPECT_EQ(contents(s, out), bytes(16, 7));
}

TEST_F(eigen_device, has_a_semaphore_of_zero_whatever_used_the_workspace_before) {
  buffer seen = s.allocate(sizeof(unsigned));
  const auto body = [](task& t, view<unsigned> out) {
    launch_fill(t, t.workspace(4 * kib), 0xff, 4 * kib);
    launch_copy(t, out.data(), cuda::eigen_device(t).semaphore(), sizeof(unsigned));
  };
  s.run(body, overwrite<unsigned>(seen));
  EXPECT_THAT(s.download<unsigned>(seen).get(), ::testing::ElementsAre(0));
}

TEST_F(eigen_device, may_first_be_used_in_a_capture_whose_pool_keeps_its_temporaries) {
  buffer out = filled(s, 16, 0);
  const graph recorded =
      s.capture({}, fill_through_a_temporary, overwrite<std::uint8_t>(out)).get();
  gpu.trim().get();
  EXPECT_EQ(contents(s, out), bytes(16, 0));
  s.launch(recorded);
  EXPECT_EQ(contents(s, out), bytes(16, 7));
}

TEST_F(eigen_device, follows_a_rebind) {
  stream moving = gpu.adopt_stream(host_stream());
  const auto* before = result_on(moving, [](task& t) { return &cuda::eigen_device(t); });
  cudaStream_t target = host_stream();
  moving.rebind(target).get();

  moving.run([&](task& t) {
    EXPECT_EQ(&cuda::eigen_device(t), before);
    EXPECT_EQ(before->stream(), target);
  });
  buffer out = moving.allocate(16);
  moving.run(fill_through_a_temporary, overwrite<std::uint8_t>(out));
  EXPECT_EQ(contents(moving, out), bytes(16, 7));
}

TEST_F(eigen_device, that_cannot_be_made_fails_one_task_and_is_tried_again) {
  fail_every_attempt("cudaGetDeviceProperties", cudaErrorOperatingSystem);
  EXPECT_ERROR(s.run(cuda::eigen_device), driver_failed, "cudaGetDeviceProperties");
  s.run(cuda::eigen_device);
  EXPECT_EQ(s.stats().resources, 1U);
}

TEST_F(eigen_device, is_refused_on_the_cpu) {
  EXPECT_ERROR(rt->device("cpu").make_stream().run(cuda::eigen_device), not_supported, "on cpu");
}

} // namespace
} // namespace troupe::testing
