#pragma once

// For cuda/eigen.hpp and hip/eigen.hpp, which first choose the GPU that Eigen is for.

#include "troupe/detail/gpu_handle.hpp"

#include <unsupported/Eigen/CXX11/Tensor>

#include <cstddef>
#include <optional>

namespace troupe::detail {

/// `Vendor` is that vendor's kind of `gpu_handle`, with `properties_of` and `zero` besides.
template <class Vendor>
class eigen_handle final : public Vendor, public Eigen::StreamInterface {
public:
  using stream_type = typename Vendor::stream_type;
  using properties_type = decltype(Vendor::properties_of(0));

  explicit eigen_handle(task& first_user)
      : properties_(Vendor::properties_of(first_user.place().index)) {}

  void bind(stream_type stream) {
    stream_ = stream;
    memory_.reset();
  }

  // It keeps what the task lends rather than the task, which may be a nested one that ends first.
  const Eigen::GpuDevice& lend(task& t) {
    scratch_ = static_cast<std::byte*>(t.workspace(Eigen::kGpuScratchSize + sizeof(unsigned)));
    memory_ = t.allocator();
    return device_;
  }

  const stream_type& stream() const override { return stream_; }
  const properties_type& deviceProperties() const override { return properties_; }
  void* allocate(std::size_t bytes) const override { return memory_->allocate(bytes); }
  void deallocate(void* pointer) const override { memory_->deallocate(pointer); }

  // Eigen's reductions fill it before they read it.
  void* scratchpad() const override { return scratch_; }

  // Eigen asks just before each launch that needs it. Any library may have used the block since.
  unsigned* semaphore() const override {
    void* word = scratch_ + Eigen::kGpuScratchSize;
    Vendor::zero(word, sizeof(unsigned), stream_);
    return static_cast<unsigned*>(word);
  }

private:
  properties_type properties_;
  stream_type stream_ = nullptr;
  std::optional<allocator> memory_;
  std::byte* scratch_ = nullptr;
  Eigen::GpuDevice device_{this};
};

} // namespace troupe::detail
