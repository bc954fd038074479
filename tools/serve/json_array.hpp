#pragma once

#include "tools/serve/tensor.hpp"

#include <string_view>

namespace serve {

/// The bytes of a tensor of `count` elements, from the text of a JSON array that is flat, or nested
/// just as `dimensions` say. Throws a `refusal` that names what is wrong.
std::vector<std::byte> read_elements(std::string_view array, datatype type, const shape& dimensions,
                                     std::size_t count);

/// Reads a tensor's `shape` likewise.
shape read_shape(std::string_view array);

} // namespace serve
