#pragma once

// Reading JSON that a client wrote. Each function throws a `refusal` that names what is wrong.

#include <nlohmann/json.hpp>

#include <string_view>

namespace serve {

using json = nlohmann::json;

/// A parsed value takes up to 50 times the memory of its text. So this parses only an outline of
/// bounded size, and leaves in `text` each array that starts with anything but an object.
json parse_outline(std::string_view text);

/// The text of an array that the outline of `text` left out. Refuses any other.
std::string_view array_text(const json& array, std::string_view text);

/// The member, or null if it is absent or JSON's null. An unsigned number is a `number_unsigned`.
const json* find_member(const json& object, const char* name, json::value_t type);
const json& require_member(const json& object, const char* name, json::value_t type);

} // namespace serve
