#include "benchmarks/compare/cuda.hpp"

#include "benchmarks/compare/harness.hpp"

#include <cudaTypedefs.h>

#include <array>

namespace contest {
namespace {

// The driver compiles this, so the benchmark needs no nvcc.
constexpr const char* spin_source = R"(
.version 6.3
.target sm_75
.address_size 64
.visible .entry spin(.param .u64 length) {
  .reg .u64 end, now;
  .reg .pred early;
  ld.param.u64 end, [length];
  mov.u64 now, %globaltimer;
  add.u64 end, end, now;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 early, now, end;
  @early bra again;
  ret;
})";

template <class Function>
Function driver_function(const char* name) {
  void* found = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr));
  require(found != nullptr, "the driver lacks a function for kernels");
  return reinterpret_cast<Function>(found);
}

void check_driver(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error{std::string{call} + " gave error " + std::to_string(result)};
}

CUfunction load_kernel() {
  const auto load = driver_function<PFN_cuModuleLoadData_v2000>("cuModuleLoadData");
  const auto find = driver_function<PFN_cuModuleGetFunction_v2000>("cuModuleGetFunction");
  CUmodule code = nullptr;
  CUfunction kernel = nullptr;
  check_driver(load(&code, spin_source), "cuModuleLoadData");
  check_driver(find(&kernel, code, "spin"), "cuModuleGetFunction");
  return kernel;
}

} // namespace

void check(cudaError_t result) {
  if (result == cudaErrorMemoryAllocation)
    throw does_not_fit{};
  if (result != cudaSuccess)
    throw std::runtime_error{cudaGetErrorName(result)};
}

void open_device() {
  check(cudaSetDevice(0));
}

void fresh_device(std::size_t bytes) {
  open_device();
  if (!is_modelled())
    return;
  require(priced_usage_so_far().used_bytes == 0, "an earlier allocator still holds memory");
  priced_resize(bytes);
}

free_of_charge::free_of_charge() {
  if (is_modelled())
    priced_charge(false);
}

free_of_charge::~free_of_charge() {
  if (is_modelled())
    priced_charge(true);
}

cudaStream_t make_native_stream() {
  cudaStream_t made = nullptr;
  open_device();
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return made;
}

void launch_kernel(void* stream, std::chrono::nanoseconds length) {
  static const auto launch = driver_function<PFN_cuLaunchKernel_v4000>("cuLaunchKernel");
  static auto* const kernel = load_kernel();
  std::int64_t length_ns = length.count();
  std::array<void*, 1> parameters{&length_ns};
  check_driver(launch(kernel, 1, 1, 1, 1, 1, 1, 0, static_cast<CUstream>(stream), parameters.data(),
                      nullptr),
               "cuLaunchKernel");
}

} // namespace contest
