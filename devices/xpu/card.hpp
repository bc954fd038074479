#pragma once

#include "devices/xpu/api.hpp"

namespace troupe::detail {

/// What troupe finds out about an XPU once, when it opens it.
class xpu_card {
public:
  /// Leaves the device current. Throws `no_such_device` if it cannot be used.
  xpu_card(const xpu_api& api, int index);

  [[nodiscard]] int generation() const noexcept { return traits.compute_major; }

  driver_traits traits;
  bool has_events = false;
  bool pins_memory = false;

private:
  [[nodiscard]] std::uint64_t attribute(xpu_api::attribute wanted) const;
  [[nodiscard]] bool probe_events() const;
  [[nodiscard]] bool probe_pinned_memory() const;

  const xpu_api& api_;
  int index_;
};

} // namespace troupe::detail
