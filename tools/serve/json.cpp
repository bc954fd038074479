#include "tools/serve/json.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"
#include "troupe/memory_size.hpp"

namespace serve {
namespace {

/// Steps through JSON a character at a time, and knows how deep it is.
class scanner {
public:
  explicit scanner(std::string_view text) : text_(text) {}

  [[nodiscard]] bool done() const { return position_ == text_.size(); }
  [[nodiscard]] std::size_t position() const { return position_; }

  char step() {
    const char next = text_[position_++];
    if (std::exchange(escaped_, false))
      return next;
    if (next == '"')
      in_string_ = !in_string_;
    else if (in_string_)
      escaped_ = next == '\\';
    else if ((next == '[' || next == '{') && ++depth_ > limits::json_depth)
      reject("the JSON is nested more than {} deep", limits::json_depth);
    else if ((next == ']' || next == '}') && depth_ > 0)
      --depth_;
    return next;
  }

  /// Passes an array that starts with neither an object nor its end, if one comes next.
  bool skip_values() {
    if (in_string_ || text_[position_] != '[')
      return false;
    const std::size_t first = text_.find_first_not_of(" \n\r\t", position_ + 1);
    if (first == std::string_view::npos || text_[first] == '{' || text_[first] == ']')
      return false;
    const std::size_t outside = depth_;
    do
      step();
    while (!done() && depth_ > outside);
    return true;
  }

private:
  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

/// Has `[begin,end]` in place of each array that it leaves out. No array of the client's can be
/// taken for that, since it would itself be left out. Stops once it is over the bound.
std::string outline_of(std::string_view text) {
  std::string outline;
  for (scanner from{text}; !from.done() && outline.size() <= limits::json_outline_bytes;) {
    if (const std::size_t begin = from.position(); from.skip_values())
      outline += fmt::format("[{},{}]", begin, from.position());
    else
      outline += from.step();
  }
  return outline;
}

} // namespace

json parse_outline(std::string_view text) {
  const std::string outline = outline_of(text);
  const bool too_long = outline.size() > limits::json_outline_bytes;
  json parsed;
  try {
    parsed = json::parse(outline);
  } catch (const json::exception& why) {
    const auto* syntax = dynamic_cast<const json::parse_error*>(&why);
    if (!too_long || syntax == nullptr || syntax->byte < outline.size())
      reject("the request is not JSON: {:.200}", why.what());
  }
  if (too_long)
    throw refusal{status::content_too_large, "apart from its arrays of values, the JSON is over {}",
                  troupe::format_bytes(limits::json_outline_bytes)};
  if (!parsed.is_object())
    reject("the request must be a JSON object");
  return parsed;
}

std::string_view array_text(const json& array, std::string_view text) {
  if (array.empty())
    return "[]";
  if (array.front().is_object())
    reject("an array holds an object in place of a value");
  const auto begin = array[0].get<std::size_t>();
  return text.substr(begin, array[1].get<std::size_t>() - begin);
}

const json* find_member(const json& object, const char* name, json::value_t type) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null())
    return nullptr;
  if (found->type() != type)
    reject("'{}' must be a JSON {}{}", name, json(type).type_name(),
           type == json::value_t::number_unsigned ? " that is whole and not negative" : "");
  return &*found;
}

const json& require_member(const json& object, const char* name, json::value_t type) {
  if (const json* found = find_member(object, name, type))
    return *found;
  reject("'{}' is missing", name);
}

} // namespace serve
