// The driver's functions that PyTorch and Triton look up by name in libcuda.so.1.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/cuda/cuda_driver.hpp"

using namespace troupe::sim;

namespace {

/// Every module and function is this one, which does nothing.
template <class Handle>
CUresult give_empty(Handle* handle) {
  static char nothing = 0;
  *handle = reinterpret_cast<Handle>(&nothing);
  return CUDA_SUCCESS;
}

CUresult launch_on(CUstream stream) {
  return driver_call("cuLaunchKernel", [&](call& c) { c.launch(stream, {}, [](contents&) {}); });
}

} // namespace

// Calls the function of that name which the runtime hands out.
#define TROUPE_ENTRY_POINT(name)                                                                   \
  reinterpret_cast<decltype(&(name))>(cuda_driver_function(#name).function)

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned) {
  return driver_call(__func__, [](call&) {});
}

CUresult cuDriverGetVersion(int* version) {
  return static_cast<CUresult>(cudaDriverGetVersion(version));
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return TROUPE_ENTRY_POINT(cuGetErrorString)(error, text);
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call(__func__, [&](call& c) { required(count) = c.settings().device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  return TROUPE_ENTRY_POINT(cuDeviceGet)(device, index);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return TROUPE_ENTRY_POINT(cuDeviceGetAttribute)(value, attribute, device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_call(__func__, [&](call& c) {
    required(flags) = 0;
    required(active) = c.has_context(device) ? 1 : 0;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return driver_call(__func__, [&](call& c) {
    c.check_device(device);
    required(context) = context_of(device);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return TROUPE_ENTRY_POINT(cuCtxGetCurrent)(context);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driver_call(__func__, [&](call& c) { c.set_device(device_with(c, context)); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call(__func__, [&](call& c) { required(device) = c.current_device(); });
}

CUresult cuCtxGetLimit(size_t*, CUlimit) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuCtxSetLimit(CUlimit, size_t) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driver_call(__func__, [&](call& c) {
    required(status) = static_cast<CUstreamCaptureStatus>(c.capture_status_of(stream));
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return driver_call(__func__, [&](call& c) {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
      fail(reason::not_supported);
    if (!c.owner(pointer))
      fail(reason::invalid_value);
    required(static_cast<CUdeviceptr*>(value)) = pointer;
  });
}

CUresult cuModuleLoad(CUmodule* module, const char*) {
  return give_empty(module);
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return give_empty(module);
}

CUresult cuModuleUnload(CUmodule) {
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return give_empty(function);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS)
    *value = 32;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return CUDA_SUCCESS;
}

CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) {
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void**, void**) {
  return launch_on(stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* shape, CUfunction, void**, void**) {
  return launch_on(shape->hStream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
