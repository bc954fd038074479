#include "tools/serve/onnx_cuda.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/onnx_allocator.hpp"
#include "tools/serve/refusal.hpp"

#include <algorithm>

namespace serve {
namespace {

/// Room for the largest outputs that are served, and as much again.
constexpr std::size_t host_bytes_per_run = 2 * limits::answer_bytes;

} // namespace

void check_cuda_provider(troupe::place gpu) {
  const std::vector<std::string> providers = Ort::GetAvailableProviders();
  if (std::ranges::find(providers, "CUDAExecutionProvider") == providers.end())
    throw std::runtime_error{
        "this build's ONNX Runtime has no CUDA provider; docs/serve.md says how to get one"};
  try {
    // The provider is shut down with the last environment, so one stays when the models go.
    static const Ort::Env kept{ORT_LOGGING_LEVEL_FATAL};
    select_gpu(gpu);
    Ort::SessionOptions{}.AppendExecutionProvider_CUDA_V2(*Ort::CUDAProviderOptions{});
  } catch (const Ort::Exception& why) {
    throw std::runtime_error{
        fmt::format("ONNX Runtime's CUDA provider does not load: {}", why.what())};
  }
}

void select_gpu(troupe::place gpu) noexcept {
  // If this fails, so does the provider's next call, with a better message.
  const Ort::Status ignored{Ort::GetApi().SetCurrentGpuDeviceId(gpu.index)};
}

void use_cuda_provider(Ort::SessionOptions& options, const troupe::stream& only) {
  const troupe::place gpu = only.device().place();
  select_gpu(gpu);
  // The provider refuses gpu_external_alloc beside a user's stream, so its memory is lent through
  // the environment instead.
  Ort::CUDAProviderOptions cuda;
  cuda.Update({{"device_id", std::to_string(gpu.index)},
               // By default it tries every algorithm on each new shape, with the largest workspace
               // that any of them wants, and a tenant would pay for both.
               {"cudnn_conv_algo_search", "HEURISTIC"},
               {"cudnn_conv_use_max_workspace", "0"}});
  cuda.UpdateWithValue("user_compute_stream", only.native()); // `Update` would clear it.
  options.AppendExecutionProvider_CUDA_V2(*cuda);
}

host_allocator::host_allocator() : OrtAllocator{} {
  version = ORT_API_VERSION;
  Alloc = allocate;
  Free = deallocate;
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const host_allocator*>(self)->info_;
  };
}

void host_allocator::finish_loading() {
  sizes_.clear();
  room_bytes_ = host_bytes_per_run;
}

void* host_allocator::allocate(OrtAllocator* base, std::size_t bytes) try {
  host_allocator& self = *static_cast<host_allocator*>(base);
  if (bytes > self.room_bytes_)
    throw refusal{status::content_too_large, "these inputs need more than {} of host memory",
                  troupe::format_bytes(host_bytes_per_run)};
  void* block = operator new (bytes + onnx_overrun_bytes, std::align_val_t{onnx_alignment});
  self.sizes_.emplace(block, bytes);
  self.room_bytes_ -= bytes;
  return block;
} catch (const refusal&) {
  onnx_shortage::keep_and_rethrow();
}

void host_allocator::deallocate(OrtAllocator* base, void* pointer) noexcept {
  host_allocator& self = *static_cast<host_allocator*>(base);
  if (const auto counted = self.sizes_.extract(pointer))
    self.room_bytes_ += counted.mapped();
  operator delete (pointer, std::align_val_t{onnx_alignment});
}

} // namespace serve
