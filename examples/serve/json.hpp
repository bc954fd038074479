#pragma once

// Reading JSON that a client wrote. Each function throws a `refusal` that names what is wrong.

#include "examples/serve/tensor.hpp"

#include <nlohmann/json.hpp>

#include <string_view>

namespace serve {

using json = nlohmann::json;

json parse_object(std::string_view text);

/// The member, or null if it is absent or JSON's null. An unsigned number is a `number_unsigned`.
const json* find_member(const json& object, const char* name, json::value_t type);
const json& require_member(const json& object, const char* name, json::value_t type);

/// The bytes of a tensor whose `data` is flat, or nested just as `dimensions` say.
std::vector<std::byte> read_elements(const json& data, datatype type, const shape& dimensions,
                                     std::size_t count);

} // namespace serve
