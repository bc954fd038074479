#pragma once

// What the stand-ins for CUDA and HIP have in common.

#include "tests/doubles/sim/call.hpp"

namespace troupe::sim {

/// CUDA's runtime, its driver and HIP all give these errors the same numbers.
inline int error_number(const outcome& result) {
  // clang-format off
  switch (result.why) {
  case reason::none:                 return 0;
  case reason::invalid_value:        return 1;
  case reason::out_of_memory:        return 2;
  case reason::forked:               return 3;
  case reason::unloading:            return 4;
  case reason::no_driver:            return 35;
  case reason::no_device:            return 100;
  case reason::invalid_device:       return 101;
  case reason::invalid_context:      return 201;
  case reason::invalid_handle:       return 400;
  case reason::illegal_state:        return 401;
  case reason::not_ready:            return 600;
  case reason::peer_already_enabled: return 704;
  case reason::not_permitted:        return 800;
  case reason::not_supported:        return 801;
  case reason::capture_unsupported:  return 900;
  case reason::capture_invalidated:  return 901;
  case reason::capture_merge:        return 902;
  case reason::capture_unmatched:    return 903;
  case reason::capture_unjoined:     return 904;
  case reason::capture_isolation:    return 905;
  case reason::capture_implicit:     return 906;
  case reason::captured_event:       return 907;
  case reason::capture_wrong_thread: return 908;
  case reason::broken:
  case reason::lost:
  case reason::planned:              break;
  }
  // clang-format on
  return result.code;
}

inline void require_flags(unsigned long long flags, unsigned long long known) {
  if ((flags & ~known) != 0)
    refuse("the simulator does not know these flags");
}

/// What a pointer argument points to. Refuses null.
template <class T>
T& required(T* argument) {
  if (argument == nullptr)
    refuse("a required argument is null");
  return *argument;
}

} // namespace troupe::sim
