#pragma once

#include "devices/driver.hpp"
#include "troupe/config.hpp"
#include "troupe/place.hpp"

#include <memory>
#include <span>
#include <string_view>

namespace troupe::detail {

struct backend_entry {
  device_kind kind;
  std::string_view name;

  /// Throws `no_such_device` with the reason if there is no library, no driver or no device.
  std::unique_ptr<backend> (*load)(const config& settings);
};

/// Every back end, built or not, in the order of `device_kind`.
std::span<const backend_entry> backends() noexcept;

} // namespace troupe::detail
