#pragma once

#include "troupe/troupe.hpp"

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <new>
#include <unordered_map>
#include <utility>

namespace serve {

/// Gives one session its memory from troupe's CPU device. Until `finish_loading`, that is the
/// model's weights, which come from its region and stay for as long as this does. Later it is a
/// run's working memory, and the budget of the run's task is charged.
///
/// The host may use a new CPU buffer at once, so every stream's runs share the default stream's
/// heap. With `task::allocator`, which a GPU would need, each stream would keep its own peak.
class onnx_allocator : public OrtAllocator {
public:
  /// `weights` must be held until `finish_loading`, and only one thread may use this until then.
  onnx_allocator(troupe::device cpu, troupe::region weights)
      : OrtAllocator{}, cpu_(std::move(cpu)), loading_into_(std::move(weights)) {
    version = ORT_API_VERSION;
    Alloc = allocate;
    Free = deallocate;
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const onnx_allocator*>(self)->info_;
    };
  }

  void finish_loading() { loading_into_ = {}; }

  /// The engine keeps only the text of an allocator's exception. This throws the original, if one
  /// has been thrown on this thread since the last call.
  static void rethrow_shortage() {
    if (shortage)
      std::rethrow_exception(std::exchange(shortage, nullptr));
  }

private:
  // A block of working memory starts with the buffer that owns it. This size keeps the engine's
  // alignment.
  static constexpr std::size_t header_bytes = 64;
  // Some kernels read past the end of a block. The engine's own allocator adds
  // MLAS_SYMM_QGEMM_BUF_OVERRUN for them, which is 30 on ARM64 and is in no public header.
  static constexpr std::size_t overrun_bytes = 64;

  // It throws, as the engine's own allocators do. The kernels do not check for null.
  static void* allocate(OrtAllocator* base, std::size_t bytes) try {
    onnx_allocator& self = *static_cast<onnx_allocator*>(base);
    if (bytes > PTRDIFF_MAX)
      throw std::bad_alloc{};
    if (self.loading_into_) {
      troupe::buffer weight = self.loading_into_.allocate(bytes + overrun_bytes);
      void* address = weight.data();
      self.weights_.emplace(address, std::move(weight));
      return address;
    }
    troupe::buffer block = self.cpu_.allocate(header_bytes + bytes + overrun_bytes);
    auto* header = static_cast<std::byte*>(block.data());
    new (header) troupe::buffer{std::move(block)};
    return header + header_bytes;
  } catch (const troupe::error&) {
    shortage = std::current_exception();
    throw;
  }

  static void deallocate(OrtAllocator* base, void* pointer) noexcept {
    onnx_allocator& self = *static_cast<onnx_allocator*>(base);
    if (self.loading_into_) {
      self.weights_.erase(pointer);
      return;
    }
    if (pointer == nullptr || self.weights_.contains(pointer))
      return;
    void* header = static_cast<std::byte*>(pointer) - header_bytes;
    const troupe::buffer dropped = std::move(*static_cast<troupe::buffer*>(header));
  }

  static inline thread_local std::exception_ptr shortage;

  troupe::device cpu_;
  troupe::region loading_into_;
  std::unordered_map<void*, troupe::buffer> weights_; ///< Fixed once loaded, so runs may share it.
  Ort::MemoryInfo info_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

} // namespace serve
