#include "tests/doubles/cuda/tests/fixture.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

namespace troupe::sim {
namespace {

class devices : public fixture {
protected:
  static CUcontext current_context() {
    CUcontext context = nullptr;
    EXPECT_EQ(entry_point<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent")(&context), CUDA_SUCCESS);
    return context;
  }

  static CUresult push(CUcontext context) {
    return entry_point<PFN_cuCtxPushCurrent_v4000>("cuCtxPushCurrent")(context);
  }

  static CUresult pop(CUcontext* context = nullptr) {
    return entry_point<PFN_cuCtxPopCurrent_v4000>("cuCtxPopCurrent")(context);
  }

  static int current_device() {
    int device = -1;
    EXPECT_CUDA(cudaGetDevice(&device));
    return device;
  }

  /// The machine's own numbers for the devices that `list` leaves visible.
  static std::vector<int> visible(const char* list) {
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    reset({.device_count = 4});
    unsetenv("CUDA_VISIBLE_DEVICES");
    int count = 0;
    const cudaError_t result = cudaGetDeviceCount(&count);
    EXPECT_EQ(result, count > 0 ? cudaSuccess : cudaErrorNoDevice);
    std::vector<int> numbers;
    for (int device = 0; device < count; ++device)
      EXPECT_CUDA(cudaDeviceGetAttribute(&numbers.emplace_back(), cudaDevAttrPciBusId, device));
    return numbers;
  }

  /// What a forked child gets from its first call, plus 100 if that is reported.
  static int outcome_in_child() {
    const pid_t child = fork();
    if (child == 0) {
      const int result = cudaSetDevice(0);
      _exit(result + (take_violations().empty() ? 0 : 100));
    }
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
};

TEST_F(devices, can_be_described_without_a_context) {
  reset({.compute_major = 9, .compute_minor = 1});
  cudaDeviceProp properties{};
  EXPECT_CUDA(cudaGetDeviceProperties(&properties, 1));
  EXPECT_EQ(std::pair(properties.major, properties.minor), std::pair(9, 1));
  EXPECT_EQ(properties.multiProcessorCount, 108);
  EXPECT_THAT(properties.maxGridSize, testing::ElementsAre(2147483647, 65535, 65535));
  EXPECT_EQ(cudaGetDeviceProperties(&properties, 2), cudaErrorInvalidDevice);
  EXPECT_EQ(current_context(), nullptr);
  EXPECT_FALSE(in_use(0).touched || in_use(1).touched);
}

TEST_F(devices, the_driver_knows_them_by_the_same_numbers) {
  const auto get = entry_point<PFN_cuDeviceGet_v2000>("cuDeviceGet");
  const auto get_name = entry_point<PFN_cuDeviceGetName_v2000>("cuDeviceGetName");
  CUdevice device = 0;
  cudaDeviceProp properties{};
  std::array<char, 256> name{};
  EXPECT_EQ(get(&device, 1), CUDA_SUCCESS);
  EXPECT_EQ(get_name(name.data(), name.size(), device), CUDA_SUCCESS);
  EXPECT_CUDA(cudaGetDeviceProperties(&properties, 1));
  EXPECT_STREQ(name.data(), properties.name);
  EXPECT_EQ(get(&device, 2), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(get_name(name.data(), name.size(), 2), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(devices, the_environment_hides_and_renumbers_them) {
  EXPECT_EQ(visible("3,1"), (std::vector{3, 1}));
  for (const char* list : {"2,4,0", "2,-1,0", "2,1x,0", "2,,0", "2,2,0"})
    EXPECT_EQ(visible(list), std::vector{2}) << list;
  EXPECT_THAT(visible(""), testing::IsEmpty());
}

TEST_F(devices, are_of_no_use_to_a_child_forked_after_the_first_call) {
  reset();
  EXPECT_EQ(outcome_in_child(), cudaSuccess);
  int count = 0;
  EXPECT_CUDA(cudaGetDeviceCount(&count));
  EXPECT_EQ(outcome_in_child(), 100 + cudaErrorInitializationError);
}

TEST_F(devices, choosing_one_replaces_the_top_of_a_threads_contexts) {
  CUcontext zero = current_context();
  EXPECT_EQ(push(zero), CUDA_SUCCESS);
  EXPECT_CUDA(cudaSetDevice(1));
  CUcontext one = current_context();
  CUcontext popped = nullptr;
  EXPECT_EQ(pop(&popped), CUDA_SUCCESS);
  EXPECT_EQ(popped, one);
  EXPECT_EQ(current_context(), zero);
  std::thread{[&] {
    EXPECT_EQ(push(one), CUDA_SUCCESS);
    EXPECT_EQ(current_device(), 1);
    EXPECT_EQ(pop(), CUDA_SUCCESS);
    EXPECT_EQ(current_context(), nullptr);
  }}.join();
}

TEST_F(devices, reports_unbalanced_contexts) {
  CUcontext zero = current_context();
  EXPECT_EQ(pop(), CUDA_SUCCESS);
  expect_refusal(pop(), CUDA_ERROR_INVALID_CONTEXT, "no context to pop");
  expect_refusal(push(nullptr), CUDA_ERROR_INVALID_CONTEXT, "not a context");
  while (push(zero) == CUDA_SUCCESS) {
  }
  expect_report("keeps pushing");
}

TEST_F(devices, reports_a_guard_that_restores_a_device_which_nobody_chose) {
  reset();
  const int before = current_device();
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaSetDevice(before));
  expect_report("restoring device 0");
}

TEST_F(devices, a_driver_function_needs_its_base_name_and_a_fitting_version) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
  const auto look_up = [&](const char* name, unsigned version) {
    return cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, &found);
  };
  EXPECT_EQ(look_up("cuMemMap", 99000), cudaErrorInvalidValue);
  EXPECT_CUDA(look_up("cuMemMap", 10000));
  EXPECT_EQ(found, cudaDriverEntryPointVersionNotSufficent);
  EXPECT_EQ(function, nullptr);
  EXPECT_CUDA(look_up("cuCtxPushCurrent_v2", 12000));
  EXPECT_EQ(found, cudaDriverEntryPointSymbolNotFound);
}

/// A block on each device, and a stream on device 1. Device 0 is current.
class peers : public fixture {
protected:
  void SetUp() override {
    start();
    near = allocate(4);
    EXPECT_CUDA(cudaSetDevice(1));
    far = allocate(4);
    remote = make_stream();
    EXPECT_CUDA(cudaSetDevice(0));
  }

  char* near = nullptr;
  char* far = nullptr;
  cudaStream_t remote = nullptr;
};

TEST_F(peers, access_is_enabled_once_and_one_way) {
  EXPECT_CUDA(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(cudaGetLastError(), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorInvalidDevice);
  fill(first, far, 4);
  EXPECT_CUDA(cudaSetDevice(1));
  fill(remote, near, 4);
  expect_report("belongs to device 0");
}

TEST_F(peers, may_have_no_path) {
  for (const bool path : {true, false}) {
    start({.peer_access = path});
    int can = -1;
    EXPECT_CUDA(cudaDeviceCanAccessPeer(&can, 0, 1));
    EXPECT_EQ(can, path ? 1 : 0);
    EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), path ? cudaSuccess : cudaErrorInvalidDevice);
    EXPECT_EQ(in_use(1).touched, path);
  }
}

TEST_F(peers, a_copy_is_staged_unless_its_streams_device_has_access) {
  fill(first, near, 4, 6);
  EXPECT_CUDA(cudaMemcpyPeerAsync(far, 1, near, 0, 4, first));
  EXPECT_EQ(download(first, far, 4), bytes(4, 6));
  EXPECT_CUDA(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_CUDA(cudaMemcpyPeerAsync(far, 1, near, 0, 4, remote));
  EXPECT_EQ(peer_copies(), (peer_traffic{.staged = 2}));
  finish(remote);
  EXPECT_CUDA(cudaMemcpyPeerAsync(far, 1, near, 0, 4, first));
  EXPECT_EQ(peer_copies(), (peer_traffic{.direct = 1, .staged = 2}));
}

TEST_F(peers, a_copy_is_ordered_only_in_its_stream) {
  fill(first, near, 4);
  EXPECT_CUDA(cudaMemcpyPeerAsync(far, 1, near, 0, 4, remote));
  expect_report("cudaMemcpyPeerAsync on stream 2 reads .* not ordered");
}

TEST_F(peers, reports_a_copy_that_names_the_wrong_device) {
  expect_refusal(cudaMemcpyPeerAsync(far, 0, near, 0, 4, first), cudaErrorInvalidValue,
                 "are not on device 0");
}

TEST_F(peers, a_copy_cannot_be_captured) {
  begin(first);
  expect_refusal(cudaMemcpyPeerAsync(far, 1, near, 0, 4, first), cudaErrorStreamCaptureUnsupported,
                 "forbids a peer copy");
  end(first, cudaErrorStreamCaptureInvalidated);
}

TEST_F(peers, must_exist) {
  int can = 0;
  EXPECT_EQ(cudaDeviceCanAccessPeer(&can, 2, 0), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaDeviceCanAccessPeer(&can, 0, 2), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(2, 0), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaMemcpyPeerAsync(far, 2, near, 0, 4, first), cudaErrorInvalidDevice);
}

TEST_F(peers, a_fault_fails_only_the_calls_that_involve_its_device) {
  EXPECT_CUDA(cudaSetDevice(1));
  cudaEvent_t event = record(remote);
  EXPECT_CUDA(cudaSetDevice(0));
  raise_fault(1);
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaMemcpyPeerAsync(far, 1, near, 0, 4, first), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaStreamQuery(remote), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaStreamWaitEvent(first, event, 0), cudaErrorIllegalAddress);
  fill(first, near, 4, 6);
  EXPECT_EQ(download(first, near, 4), bytes(4, 6));
}

} // namespace
} // namespace troupe::sim
