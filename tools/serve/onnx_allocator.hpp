#pragma once

#include "troupe/troupe.hpp"

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <new>
#include <utility>

namespace serve {

/// Gives ONNX Runtime its memory from troupe's CPU device. In a task, the task's budget is charged.
///
/// The host may use a new CPU buffer at once, so every stream's runs share the default stream's
/// heap. With `task::allocator`, which a GPU would need, each stream would keep its own peak.
class onnx_allocator : public OrtAllocator {
public:
  explicit onnx_allocator(troupe::device cpu) : OrtAllocator{}, cpu_(std::move(cpu)) {
    version = ORT_API_VERSION;
    Alloc = allocate;
    Free = deallocate;
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const onnx_allocator*>(self)->info_;
    };
  }

  /// The engine keeps only the text of an allocator's exception. This throws the original, if one
  /// has been thrown on this thread since the last call.
  static void rethrow_shortage() {
    if (shortage)
      std::rethrow_exception(std::exchange(shortage, nullptr));
  }

private:
  // A block starts with the buffer that owns it. This size keeps the engine's alignment.
  static constexpr std::size_t header_bytes = 64;
  // Some kernels read past the end of a block. The engine's own allocator adds
  // MLAS_SYMM_QGEMM_BUF_OVERRUN for them, which is 30 on ARM64 and is in no public header.
  static constexpr std::size_t overrun_bytes = 64;

  // It throws, as the engine's own allocators do. The kernels do not check for null.
  static void* allocate(OrtAllocator* self, std::size_t bytes) try {
    if (bytes > PTRDIFF_MAX)
      throw std::bad_alloc{};
    troupe::buffer block =
        static_cast<onnx_allocator*>(self)->cpu_.allocate(header_bytes + bytes + overrun_bytes);
    auto* header = static_cast<std::byte*>(block.data());
    new (header) troupe::buffer{std::move(block)};
    return header + header_bytes;
  } catch (const troupe::error&) {
    shortage = std::current_exception();
    throw;
  }

  static void deallocate(OrtAllocator*, void* pointer) noexcept {
    if (pointer == nullptr)
      return;
    void* header = static_cast<std::byte*>(pointer) - header_bytes;
    const troupe::buffer dropped = std::move(*static_cast<troupe::buffer*>(header));
  }

  static inline thread_local std::exception_ptr shortage;

  troupe::device cpu_;
  Ort::MemoryInfo info_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
};

} // namespace serve
