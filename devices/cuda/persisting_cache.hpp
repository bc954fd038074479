#pragma once

#include "devices/cuda/device_facts.hpp"

#include <atomic>
#include <cstddef>

namespace troupe::detail {

/// The part of a GPU's L2 cache that is set aside for lines that persist, and the streams' windows
/// on it. All of it is a hint, so calls that race can cost speed and nothing else.
class persisting_cache {
public:
  persisting_cache(const cuda_api& api, const cuda_device_facts& facts)
      : api_(api), facts_(facts) {}

  /// As `driver::keep_in_cache`. If nothing can be kept, the stream is left with no window and the
  /// status is `unsupported`.
  status keep(cudaStream_t stream, void* address, std::size_t bytes, std::size_t total_bytes);

private:
  status set_aside(std::size_t wanted, std::size_t& granted);
  status set_window(cudaStream_t stream, void* address, std::size_t bytes, std::size_t kept) const;

  const cuda_api& api_;
  const cuda_device_facts& facts_;
  std::atomic<std::size_t> last_seen_{0}; ///< Any other size is somebody else's doing.
  std::atomic<std::size_t> hosts_{0};     ///< What they chose, and so the least to leave.
};

} // namespace troupe::detail
