// Apart from backend.cpp, because HIP's header clashes with CUDA's.

#include "tests/model/backend.hpp"

#include <hip/hip_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <type_traits>

namespace troupe::model {
namespace {

class amd_gpus final : public backend {
public:
  [[nodiscard]] bool has_streams() const override { return true; }

  void fill(void* stream, void* to, std::uint8_t value, std::size_t bytes) const override {
    check(hipMemsetAsync(to, value, bytes, as_stream(stream)));
  }

  void copy(void* stream, void* to, const void* from, std::size_t bytes) const override {
    check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, as_stream(stream)));
  }

  void call(void* stream, const std::function<void()>& fn) const override {
    using function = std::function<void()>;
    const auto call_once = [](hipStream_t, hipError_t, void* copy) {
      (*std::unique_ptr<function>{static_cast<function*>(copy)})();
    };
    check(hipStreamAddCallback(as_stream(stream), call_once, new function{fn}, 0));
  }

  void choose(int index) const override { check(hipSetDevice(index)); }

  [[nodiscard]] void* create_stream() const override {
    hipStream_t made = nullptr;
    check(hipStreamCreateWithPriority(&made, hipStreamNonBlocking, 0));
    return made;
  }

  void destroy_stream(void* stream) const override { check(hipStreamDestroy(as_stream(stream))); }

  [[nodiscard]] std::function<void(void*)>
  capture(void* stream, const std::function<void()>& work) const override {
    hipGraph_t captured = nullptr;
    hipGraphExec_t made = nullptr;
    check(hipStreamBeginCapture(as_stream(stream), hipStreamCaptureModeThreadLocal));
    work();
    check(hipStreamEndCapture(as_stream(stream), &captured));
    check(hipGraphInstantiateWithFlags(&made, captured, 0));
    check(hipGraphDestroy(captured));
    int device = 0;
    check(hipGetDevice(&device));
    const auto destroy = [device](hipGraphExec_t gone) {
      (void)hipSetDevice(device);
      (void)hipGraphExecDestroy(gone);
    };
    const std::shared_ptr<std::remove_pointer_t<hipGraphExec_t>> owned{made, destroy};
    return [owned](void* on) { check(hipGraphLaunch(owned.get(), as_stream(on))); };
  }

private:
  static hipStream_t as_stream(void* stream) { return static_cast<hipStream_t>(stream); }

  static void check(hipError_t status) {
    if (status == hipSuccess)
      return;
    (void)hipGetLastError();
    throw std::runtime_error{hipGetErrorName(status)};
  }
};

} // namespace

const backend& hip_backend() {
  static const amd_gpus only;
  return only;
}

} // namespace troupe::model
