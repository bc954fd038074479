#pragma once

// A test double for XDNN's header. A context holds device memory, so the simulator sees whether it
// is destroyed, and on which device.

#include <xpu/runtime.h>

#include <cstddef>
#include <cstdint>

namespace baidu::xpu::api {

class BufferMgr {
public:
  BufferMgr() = default;
  BufferMgr(const BufferMgr&) = delete;
  BufferMgr& operator=(const BufferMgr&) = delete;
  ~BufferMgr() { set(nullptr, 0); }

  int set(void* pointer, std::size_t bytes, bool owned = false) {
    if (reinterpret_cast<std::uintptr_t>(pointer) % 64 != 0 || (pointer == nullptr) != (bytes == 0))
      return 1;
    if (owned_ && next_ != nullptr)
      xpu_free(next_);
    next_ = static_cast<std::byte*>(pointer);
    left_ = bytes;
    owned_ = owned;
    return 0;
  }

  void* get_ptr() { return next_; }
  std::size_t get_size() { return left_; }

  /// What a `ctx_guard` does to the real one.
  void take(std::size_t bytes) {
    next_ += bytes;
    left_ -= bytes;
  }

private:
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  bool owned_ = false;
};

struct Context {
  void set_stream(XPUStream stream) { xpu_stream = stream; }

  BufferMgr _gm_mgr;
  BufferMgr _l3_mgr;
  XPUStream xpu_stream = nullptr;
};

inline Context* create_context() {
  constexpr std::size_t scratch_bytes = 4096;
  void* scratch = nullptr;
  if (xpu_malloc(&scratch, scratch_bytes, XPU_MEM_MAIN) != 0)
    return nullptr;
  auto* made = new Context;
  made->_gm_mgr.set(scratch, scratch_bytes, true);
  return made;
}

inline void destroy_context(Context* doomed) {
  delete doomed;
}

} // namespace baidu::xpu::api
