// The stand-in CUDA runtime with one defect, to show that the programs notice wrong data.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

/// Reports success, but copies the second half of the source over the first half of the target.
extern "C" cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count,
                                       cudaMemcpyKind kind, cudaStream_t stream) {
  const auto copy =
      reinterpret_cast<decltype(&cudaMemcpyAsync)>(dlsym(RTLD_NEXT, "cudaMemcpyAsync"));
  if (const cudaError_t result = copy(dst, src, count, kind, stream); result != cudaSuccess)
    return result;
  return copy(dst, static_cast<const char*>(src) + count / 2, count / 2, kind, stream);
}
