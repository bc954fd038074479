#pragma once

#include "tools/serve/model.hpp"

#include <span>

namespace serve {

/// The built-in model. For each row of `queries`, it gives the `indices` of the five nearest among
/// 8,192 fixed vectors, and their squared `distances`. It will run on `streams`.
std::unique_ptr<model> load_nearest(std::span<const troupe::stream> streams);

} // namespace serve
