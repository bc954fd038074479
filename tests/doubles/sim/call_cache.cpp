// The calls that ask the L2 cache to keep memory. They change no result, so they are only noted.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <algorithm>

namespace troupe::sim {

std::size_t call::cache_set_aside() {
  if (world_.settings.cache.mode == cache_settings::absent)
    fail(reason::not_supported);
  return world_.device(working_device()).cache.set_aside_bytes;
}

void call::set_cache_aside(std::size_t bytes) {
  const cache_settings& cache = world_.settings.cache;
  cache_state& state = world_.device(working_device()).cache;
  unsafe_in_capture();
  if (cache.mode != cache_settings::adjustable)
    fail(reason::not_supported);
  if (bytes > cache.most_bytes)
    refuse("that is more than the cache can set aside");
  state.set_aside_bytes = std::min(bytes, cache.granted_bytes);
}

void call::demote_cache() {
  ++world_.device(working_device()).cache.demotions;
}

void call::set_window(void* stream, cache_window window) {
  stream_state& state = working_stream(stream);
  if (window.bytes > world_.settings.cache.window_bytes)
    refuse("the window is larger than the device allows");
  if (!(window.hit_ratio >= 0 && window.hit_ratio <= 1))
    refuse("the hit ratio is not between 0 and 1");
  state.window = window.bytes != 0 ? window : cache_window{};
}

} // namespace troupe::sim
