#include "tests/model/backend.hpp"

#include <cstring>
#include <memory>
#include <stdexcept>

#ifdef TROUPE_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace troupe::model {
namespace {

#ifdef TROUPE_WITH_CUDA
class cuda_backend final : public backend {
public:
  [[nodiscard]] bool has_streams() const override { return true; }

  void fill(void* stream, void* to, std::uint8_t value, std::size_t bytes) const override {
    check(cudaMemsetAsync(to, value, bytes, as_stream(stream)));
  }

  void copy(void* stream, void* to, const void* from, std::size_t bytes) const override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)));
  }

  void call(void* stream, const std::function<void()>& fn) const override {
    using function = std::function<void()>;
    const auto call_once = [](void* copy) {
      (*std::unique_ptr<function>{static_cast<function*>(copy)})();
    };
    check(cudaLaunchHostFunc(as_stream(stream), call_once, new function{fn}));
  }

  void choose(int index) const override { check(cudaSetDevice(index)); }

  [[nodiscard]] void* create_stream() const override {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
  }

  void destroy_stream(void* stream) const override { check(cudaStreamDestroy(as_stream(stream))); }

  [[nodiscard]] std::function<void(void*)>
  capture(void* stream, const std::function<void()>& work) const override {
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t made = nullptr;
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeThreadLocal));
    work();
    check(cudaStreamEndCapture(as_stream(stream), &captured));
    check(cudaGraphInstantiateWithFlags(&made, captured, 0));
    check(cudaGraphDestroy(captured));
    int device = 0;
    check(cudaGetDevice(&device));
    const std::shared_ptr<CUgraphExec_st> owned{made, [device](cudaGraphExec_t gone) {
                                                  cudaSetDevice(device);
                                                  cudaGraphExecDestroy(gone);
                                                }};
    return [owned](void* on) { check(cudaGraphLaunch(owned.get(), as_stream(on))); };
  }

private:
  static cudaStream_t as_stream(void* stream) { return static_cast<cudaStream_t>(stream); }

  static void check(cudaError_t status) {
    if (status == cudaSuccess)
      return;
    cudaGetLastError();
    throw std::runtime_error{cudaGetErrorName(status)};
  }
};
#endif

} // namespace

void backend::fill(void* /*stream*/, void* to, std::uint8_t value, std::size_t bytes) const {
  std::memset(to, value, bytes);
}

void backend::copy(void* /*stream*/, void* to, const void* from, std::size_t bytes) const {
  std::memcpy(to, from, bytes);
}

const backend& backend_of(place where) {
  static const backend cpu;
  if (where.kind == device_kind::cpu)
    return cpu;
  if (where.kind == device_kind::xpu)
    return xpu_backend();
#ifdef TROUPE_WITH_CUDA
  static const cuda_backend cuda;
  if (where.kind == device_kind::cuda)
    return cuda;
#endif
#ifdef TROUPE_WITH_HIP
  if (where.kind == device_kind::hip)
    return hip_backend();
#endif
  throw std::invalid_argument{"this build cannot test " + to_string(where)};
}

std::vector<place> default_devices() {
#ifdef TROUPE_WITH_CUDA
  return {place::parse("cpu"), place::parse("cuda:0"), place::parse("cuda:1")};
#else
  return {place::parse("cpu")};
#endif
}

} // namespace troupe::model
