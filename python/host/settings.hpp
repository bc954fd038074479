#pragma once

#include "python/host/bindings.hpp"
#include "troupe/config.hpp"

namespace troupe::python {

/// Lays `Runtime`'s keyword arguments over `base`. Raises TypeError for an unknown one.
[[nodiscard]] config config_from(const nb::kwargs& given, config base);

} // namespace troupe::python
