#include "tools/serve/json_array.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

namespace serve {
namespace {

/// Steps through the text of nested arrays.
class array_reader {
public:
  explicit array_reader(std::string_view text) : rest_(text) {}

  /// Passes `mark`, if that comes next.
  bool take(char mark) {
    skip_space();
    const bool found = rest_.starts_with(mark);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  /// The text of a number or a boolean, if one comes next.
  std::string_view take_word() {
    skip_space();
    return take_until([](char each) { return each == ',' || each == ']' || is_space(each); });
  }

  /// Passes an array, and has `take_element` pass each element. Gives how many there were.
  template <class Fn>
  std::size_t take_array(Fn take_element) {
    if (!take('['))
      reject("'data' is not nested as the shape says");
    std::size_t count = 0;
    for (; !take(']'); ++count) {
      if (count > 0 && !take(','))
        reject("the request is not JSON: an array lacks a comma");
      take_element();
    }
    return count;
  }

private:
  static bool is_space(char each) {
    return each == ' ' || each == '\n' || each == '\r' || each == '\t';
  }

  void skip_space() {
    take_until([](char each) { return !is_space(each); });
  }

  template <class Fn>
  std::string_view take_until(Fn is_end) {
    const std::string_view taken{rest_.begin(), std::ranges::find_if(rest_, is_end)};
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

/// The value, if a `T` can hold it.
template <class T>
std::optional<T> convert(std::string_view word) {
  if constexpr (std::is_same_v<T, bool>) {
    if (word == "true" || word == "false")
      return word == "true";
  } else if constexpr (std::is_arithmetic_v<T>) {
    T value{};
    const auto [end, failed] = std::from_chars(word.begin(), word.end(), value);
    if (word.empty() || end != word.end())
      return std::nullopt;
    if constexpr (std::is_floating_point_v<T>) {
      if (failed == std::errc::result_out_of_range) // Too small is no mistake, and rounds to zero.
        value = static_cast<T>(std::strtod(std::string{word}.c_str(), nullptr));
      if (std::isfinite(value))
        return value;
    } else if (failed == std::errc{}) {
      return value;
    }
  }
  return std::nullopt;
}

template <class Fn>
void take_nested(array_reader& from, std::span<const std::int64_t> dimensions, Fn take_element) {
  if (dimensions.empty())
    return take_element();
  const std::size_t count =
      from.take_array([&] { take_nested(from, dimensions.subspan(1), take_element); });
  if (std::cmp_not_equal(count, dimensions[0]))
    reject("'data' is not nested as the shape says");
}

} // namespace

std::vector<std::byte> read_elements(std::string_view array, datatype type, const shape& dimensions,
                                     std::size_t count) {
  if (type == datatype::f16 || type == datatype::bf16)
    reject("{} must be sent as binary data", name_of(type));
  // A short text cannot hold what its shape claims, so it gets no memory for that.
  const std::size_t room = std::min(count, array.size() / 2);
  tensor read = tensor::make(type, {static_cast<std::int64_t>(room)});
  std::size_t seen = 0;
  with_element(type, [&]<class T>(T) {
    array_reader from{array};
    const auto take_element = [&, elements = read.as<T>()] {
      const std::optional<T> element = convert<T>(from.take_word());
      if (!element)
        reject("element {} is not a value of {}", seen, name_of(type));
      if (seen < room)
        elements[seen] = *element;
      ++seen;
    };
    if (array_reader ahead{array}; !dimensions.empty() && ahead.take('[') && ahead.take('['))
      take_nested(from, dimensions, take_element);
    else
      from.take_array(take_element);
  });
  if (seen != count)
    reject("'data' has {} elements, but the shape calls for {}", seen, count);
  return std::move(read.data);
}

shape read_shape(std::string_view array) {
  shape given;
  array_reader from{array};
  from.take_array([&] {
    if (given.size() == limits::rank)
      reject("the shape has more than {} dimensions", limits::rank);
    given.push_back(convert<std::int64_t>(from.take_word()).value_or(-1));
    if (given.back() < 0)
      reject("a dimension must be a whole number from 0 to 2^63 - 1");
  });
  return given;
}

} // namespace serve
