#include "devices/cuda/persisting_cache.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// MIG has no set-aside, and MPS fixes it when the server starts. Neither is a reason to fail.
status unless_refused(const status& result) {
  return result.code == status::lost ? result : status{};
}

} // namespace

status persisting_cache::keep(cudaStream_t stream, void* address, std::size_t bytes,
                              std::size_t total_bytes) {
  const status no_room{status::unsupported, 0, "cudaDeviceSetLimit",
                       "no L2 cache can be set aside for this stream"};
  if (facts_.traits.fast_memory_bytes == 0)
    return bytes == 0 ? status{} : no_room;

  std::size_t granted = 0;
  status result = set_aside(std::min(total_bytes, facts_.traits.fast_memory_bytes), granted);

  // The other streams' windows stay as they are, so this one has only what they can have left.
  const std::size_t others = total_bytes - std::min(bytes, total_bytes);
  const std::size_t window = std::min(bytes, facts_.max_window_bytes);
  const std::size_t kept = std::min(window, granted - std::min(others, granted));
  if (result)
    result = set_window(stream, address, window, kept);

  // Lines outlast their window. This demotes the host's too, which persist again when next used.
  if (result && total_bytes == 0)
    result = unless_refused(
        api_.check(api_.cudaCtxResetPersistingL2Cache(), "cudaCtxResetPersistingL2Cache"));
  return result && bytes != 0 && kept == 0 ? no_room : result;
}

status persisting_cache::set_aside(std::size_t wanted, std::size_t& granted) {
  constexpr cudaLimit limit = cudaLimitPersistingL2CacheSize;
  status result = TROUPE_CALL(cudaDeviceGetLimit, &granted, limit);
  if (!result)
    return unless_refused(result);
  if (granted != last_seen_)
    hosts_ = granted;

  wanted = std::max(wanted, hosts_.load());
  if (wanted != granted)
    result = TROUPE_CALL(cudaDeviceSetLimit, limit, wanted);
  if (wanted != granted && result) // The driver may round it, or clamp it.
    result = TROUPE_CALL(cudaDeviceGetLimit, &granted, limit);
  last_seen_ = granted;
  return unless_refused(result);
}

status persisting_cache::set_window(cudaStream_t stream, void* address, std::size_t bytes,
                                    std::size_t kept) const {
  cudaStreamAttrValue value{};
  if (kept != 0)
    value.accessPolicyWindow = {.base_ptr = address,
                                .num_bytes = bytes,
                                .hitRatio = static_cast<float>(kept) / static_cast<float>(bytes),
                                .hitProp = cudaAccessPropertyPersisting,
                                .missProp = cudaAccessPropertyNormal};
  const status set =
      TROUPE_CALL(cudaStreamSetAttribute, stream, cudaStreamAttributeAccessPolicyWindow, &value);
  return kept != 0 ? set : unless_refused(set);
}

} // namespace troupe::detail
