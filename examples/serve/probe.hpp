#pragma once

#include "examples/serve/model.hpp"

#include <optional>
#include <string>

namespace serve {

/// Why this model's requests must not be merged, or nothing if they may be. Blocks.
///
/// A dynamic first dimension is not enough, since a model may mix its rows. So this runs made-up
/// requests alone and then together, and compares the answers.
std::optional<std::string> objection_to_batching(model& tried, const troupe::stream& on);

} // namespace serve
