#pragma once

#include "devices/gpu/functions.hpp"

namespace troupe::detail {

/// What troupe asks of a GPU once, when it opens it. Each vendor's class adds its attributes.
template <class Api>
class gpu_facts {
public:
  driver_traits traits;

protected:
  /// Leaves the device current. Throws `no_such_device` if it cannot be used.
  gpu_facts(const Api& api, int index) : api_(api) {
    std::size_t free_bytes = 0;
    int least_priority = 0;
    int greatest_priority = 0;
    require(TROUPE_CALL(set_device, index));
    require(TROUPE_CALL(memory_info, &free_bytes, &traits.memory_bytes));
    require(TROUPE_CALL(driver_version, &traits.driver_version));
    require(TROUPE_CALL(runtime_version, &traits.runtime_version));
    require(TROUPE_CALL(priority_range, &least_priority, &greatest_priority));
    traits.asynchronous = traits.free_waits = true;
    // Zero is the normal priority, and more urgent ones are below it. HIP also has one above it.
    traits.max_priority = -greatest_priority;
  }

  static void require(const status& result) {
    if (!result)
      throw error{errc::no_such_device, result.text()};
  }

  const Api& api_;
};

} // namespace troupe::detail
