#pragma once

// What a session needs beyond the CPU's, to run on ONNX Runtime's CUDA provider.

#include "troupe/troupe.hpp"

#include <onnxruntime_cxx_api.h>

#include <unordered_map>

namespace serve {

/// Throws, with the reason, unless the engine has the provider and that loads.
void check_cuda_provider(troupe::place gpu);

/// Makes it this thread's current device. The provider calls CUDA before it chooses its own, and as
/// it is destroyed, which would otherwise take memory on the first GPU too.
void select_gpu(troupe::place gpu) noexcept;

/// Has the session launch all its work on `only`, so it may run only in that stream's tasks.
void use_cuda_provider(Ort::SessionOptions& options, const troupe::stream& only);

/// Gives one such session its host memory: for inputs, outputs, and the nodes that the provider
/// leaves to the CPU. No budget covers that, and a client's values can choose its size, so this
/// bounds it. For one thread at a time.
class host_allocator : public OrtAllocator {
public:
  host_allocator();

  /// What has been allocated so far is weights, which the bound leaves out.
  void finish_loading();

private:
  static void* allocate(OrtAllocator* base, std::size_t bytes);
  static void deallocate(OrtAllocator* base, void* pointer) noexcept;

  std::unordered_map<void*, std::size_t> sizes_;
  std::size_t room_bytes_ = PTRDIFF_MAX;
  Ort::MemoryInfo info_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

} // namespace serve
