// Prints what the driver's calls cost the host. It calls CUDA directly, and not through troupe.

#include "tests/gpu/kernels.hpp"
#include "troupe/cuda/stream.hpp"

#include <cudaTypedefs.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TROUPE_DRIVER(name) driver_function<PFN_##name##_v10020>(#name)

namespace {

using troupe::cuda::check;
using troupe::testing::kernels::add_scaled;

constexpr std::size_t mib = std::size_t{1} << 20U;

template <class Function>
Function driver_function(const char* name) {
  void* found = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr), name);
  return reinterpret_cast<Function>(found);
}

/// Times calls by name, and prints their medians on one line when it is destroyed.
class row {
public:
  explicit row(std::string title) : title_(std::move(title)) {}
  row(const row&) = delete;
  row& operator=(const row&) = delete;

  ~row() {
    std::printf("%-28s", title_.c_str());
    for (const std::string& name : order_) {
      std::vector<double>& times = microseconds_[name];
      std::ranges::sort(times);
      std::printf("  %s %.2f", name.c_str(), times[times.size() / 2]);
    }
    std::printf("\n");
  }

  /// `call` returns the runtime's status or the driver's.
  template <class Fn>
  void time(const std::string& name, Fn call) {
    const auto start = std::chrono::steady_clock::now();
    const int status = call();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    if (status != 0)
      throw std::runtime_error{title_ + ": " + name + " gave error " + std::to_string(status)};
    if (!microseconds_.contains(name))
      order_.push_back(name);
    microseconds_[name].push_back(took.count());
  }

private:
  std::string title_;
  std::vector<std::string> order_;
  std::map<std::string, std::vector<double>> microseconds_;
};

/// Maps `handles` of `handle_mib` side by side, and opens them with one call.
void time_pages(std::size_t handles, std::size_t handle_mib, bool shareable = false) {
  const auto reserve = TROUPE_DRIVER(cuMemAddressReserve);
  const auto unreserve = TROUPE_DRIVER(cuMemAddressFree);
  const auto create = TROUPE_DRIVER(cuMemCreate);
  const auto release = TROUPE_DRIVER(cuMemRelease);
  const auto map = TROUPE_DRIVER(cuMemMap);
  const auto unmap = TROUPE_DRIVER(cuMemUnmap);
  const auto set_access = TROUPE_DRIVER(cuMemSetAccess);

  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  if (shareable) {
    kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    kind.allocFlags.gpuDirectRDMACapable = 1;
  }
  const CUmemAccessDesc rights{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const std::size_t bytes = handle_mib * mib;

  row calls{std::to_string(handles) + " x " + std::to_string(handle_mib) + " MiB" +
            (shareable ? ", shareable" : "")};
  for (int round = 0; round < 9; ++round) {
    CUdeviceptr start = 0;
    std::vector<CUmemGenericAllocationHandle> made(handles);
    calls.time("reserve", [&] { return reserve(&start, handles * bytes, 0, 0, 0); });
    for (std::size_t i = 0; i < handles; ++i) {
      calls.time("create", [&] { return create(&made[i], bytes, &kind, 0); });
      calls.time("map", [&] { return map(start + i * bytes, bytes, 0, made[i], 0); });
    }
    calls.time("access (all)", [&] { return set_access(start, handles * bytes, &rights, 1); });
    for (std::size_t i = 0; i < handles; ++i) {
      calls.time("unmap", [&] { return unmap(start + i * bytes, bytes); });
      calls.time("release", [&] { return release(made[i]); });
    }
    calls.time("unreserve", [&] { return unreserve(start, handles * bytes); });
  }
}

void time_segments(std::size_t size_mib) {
  row calls{"Segment of " + std::to_string(size_mib) + " MiB"};
  for (int round = 0; round < 9; ++round) {
    void* memory = nullptr;
    calls.time("cudaMalloc", [&] { return cudaMalloc(&memory, size_mib * mib); });
    calls.time("cudaFree", [&] { return cudaFree(memory); });
    if (size_mib > 128)
      continue;
    calls.time("cudaHostAlloc", [&] { return cudaHostAlloc(&memory, size_mib * mib, 0); });
    calls.time("cudaFreeHost", [&] { return cudaFreeHost(memory); });
  }
}

void time_events(const char* title, unsigned flags) {
  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  void* memory = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  check(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  check(cudaMalloc(&memory, 2 * sizeof(float)), "cudaMalloc");
  auto* numbers = static_cast<float*>(memory);

  row calls{title};
  for (int round = 0; round < 1000; ++round) {
    cudaEvent_t event = nullptr;
    cudaStreamCaptureStatus capture{};
    calls.time("create", [&] { return cudaEventCreateWithFlags(&event, flags); });
    calls.time("launch", [&] {
      add_scaled(stream, 1, numbers, numbers + 1, 1);
      return cudaGetLastError();
    });
    calls.time("record", [&] { return cudaEventRecord(event, stream); });
    calls.time("host wait", [&] { return cudaEventSynchronize(event); });
    calls.time("query", [&] { return cudaEventQuery(event); });
    calls.time("stream wait", [&] { return cudaStreamWaitEvent(other, event, 0); });
    calls.time("is capturing", [&] { return cudaStreamIsCapturing(stream, &capture); });
    calls.time("destroy", [&] { return cudaEventDestroy(event); });
  }
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  check(cudaFree(memory), "cudaFree");
  for (cudaStream_t each : {stream, other})
    check(cudaStreamDestroy(each), "cudaStreamDestroy");
}

} // namespace

int main() try {
  if (const cudaError_t why = cudaSetDevice(0); why != cudaSuccess) {
    std::printf("Skipped: %s\n", cudaGetErrorName(why));
    return 77;
  }
  std::printf("Median microseconds for each call\n");
  for (const std::size_t handle_mib : {2U, 20U, 128U, 1024U})
    time_pages(1, handle_mib);
  time_pages(256, 2);
  time_pages(256, 2, /*shareable=*/true);
  time_pages(32, 20);
  for (const std::size_t size_mib : {2U, 20U, 128U, 1024U})
    time_segments(size_mib);
  time_events("Event that spins", cudaEventDisableTiming);
  time_events("Event that sleeps", cudaEventDisableTiming | cudaEventBlockingSync);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
