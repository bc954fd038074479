#pragma once

#include "troupe/troupe.hpp"

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <new>
#include <optional>
#include <unordered_map>
#include <utility>

namespace serve {

/// Of the engine's own blocks of host memory.
inline constexpr std::size_t onnx_alignment = 64;

/// Some of the CPU's kernels read past the end of a block. The engine's own allocator adds
/// MLAS_SYMM_QGEMM_BUF_OVERRUN for them, which is 30 on ARM64 and is in no public header.
inline constexpr std::size_t onnx_overrun_bytes = 64;

/// The engine keeps only the text of an allocator's exception, so the original is kept here.
class onnx_shortage {
public:
  [[noreturn]] static void keep_and_rethrow() {
    kept = std::current_exception();
    throw;
  }

  /// Throws the one that has been kept on this thread since the last call, if any.
  static void rethrow() {
    if (kept)
      std::rethrow_exception(std::exchange(kept, nullptr));
  }

private:
  static inline thread_local std::exception_ptr kept;
};

/// Gives one session its memory from troupe's device. Until `finish_loading`, that is the model's
/// weights, which come from its region and stay for as long as this does. Later it is a run's
/// working memory, and the budget of the run's task is charged.
///
/// On a GPU that memory is the session's stream's. The host may use a new CPU buffer at once, so
/// there every stream's runs share the default stream's heap, and none keeps a peak of its own.
class onnx_allocator : public OrtAllocator {
public:
  /// `weights` must be held until `finish_loading`, and only one thread may use this until then.
  onnx_allocator(const troupe::stream& stream, troupe::region weights)
      : OrtAllocator{}, device_(stream.device()), loading_into_(std::move(weights)) {
    if (const troupe::place where = device_.place(); !where.on_host()) {
      on_gpu_ = stream.allocator();
      info_ = Ort::MemoryInfo{"Cuda", OrtDeviceAllocator, where.index, OrtMemTypeDefault};
    }
    version = ORT_API_VERSION;
    Alloc = allocate;
    Free = deallocate;
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const onnx_allocator*>(self)->info_;
    };
  }

  void finish_loading() { loading_into_ = {}; }

private:
  // On the CPU, a block of working memory starts with the buffer that owns it.
  static constexpr std::size_t header_bytes = onnx_alignment;

  // It throws, as the engine's own allocators do. The kernels do not check for null.
  static void* allocate(OrtAllocator* base, std::size_t bytes) try {
    onnx_allocator& self = *static_cast<onnx_allocator*>(base);
    if (bytes > PTRDIFF_MAX)
      throw std::bad_alloc{};
    if (!self.on_gpu_)
      bytes += onnx_overrun_bytes;
    if (self.loading_into_) {
      troupe::buffer weight = self.loading_into_.allocate(bytes);
      void* address = weight.data();
      self.weights_.emplace(address, std::move(weight));
      return address;
    }
    if (self.on_gpu_)
      return self.on_gpu_->allocate(bytes);
    troupe::buffer block = self.device_.allocate(header_bytes + bytes);
    auto* header = static_cast<std::byte*>(block.data());
    new (header) troupe::buffer{std::move(block)};
    return header + header_bytes;
  } catch (const troupe::error&) {
    onnx_shortage::keep_and_rethrow();
  }

  static void deallocate(OrtAllocator* base, void* pointer) noexcept {
    onnx_allocator& self = *static_cast<onnx_allocator*>(base);
    if (self.loading_into_) {
      self.weights_.erase(pointer);
      return;
    }
    if (pointer == nullptr || self.weights_.contains(pointer))
      return;
    if (self.on_gpu_) {
      self.on_gpu_->deallocate(pointer);
      return;
    }
    void* header = static_cast<std::byte*>(pointer) - header_bytes;
    const troupe::buffer dropped = std::move(*static_cast<troupe::buffer*>(header));
  }

  troupe::device device_;
  std::optional<troupe::allocator> on_gpu_;
  troupe::region loading_into_;
  std::unordered_map<void*, troupe::buffer> weights_; ///< Fixed once loaded, so runs may share it.
  Ort::MemoryInfo info_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

} // namespace serve
