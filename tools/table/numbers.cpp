#include "tools/table/numbers.hpp"

#include "tools/table/text.hpp"

#include <charconv>
#include <string>

namespace tools {
namespace {

constexpr std::size_t absent = std::string_view::npos;
constexpr parsed_number not_a_number{.problem = "is not a number"};
constexpr parsed_number not_whole{.problem = "is not a whole number"};

bool only(std::string_view allowed, std::string_view text) {
  return text.find_first_not_of(allowed) == absent;
}

bool only_digits(std::string_view text) {
  return only("0123456789", text);
}

parsed_number parse_digits(std::string_view digits, int base = 10) {
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  if (stop != end || error == std::errc::invalid_argument)
    return not_a_number;
  if (error == std::errc::result_out_of_range)
    return {.problem = "does not fit in 64 bits"};
  return {value};
}

/// "4.096E+03". A spreadsheet rounds as it writes these, so the digits must reach the units.
parsed_number parse_scientific(std::string_view mantissa, std::string_view power) {
  if (power.starts_with('+'))
    power.remove_prefix(1);
  const parsed_number exponent = parse_digits(power);
  const std::size_t mark = mantissa.find_first_of(".,");
  const std::string_view whole = mantissa.substr(0, mark);
  const std::string_view fraction = mark == absent ? "" : mantissa.substr(mark + 1);
  if (exponent.problem != nullptr || whole.empty() || !only_digits(whole) || !only_digits(fraction))
    return not_a_number;
  if (exponent.value > fraction.size())
    return {.problem = "may have lost digits to scientific notation; save it with all its digits"};
  if (!only("0", fraction.substr(exponent.value)))
    return not_whole;
  return parse_digits(std::string{whole}.append(fraction.substr(0, exponent.value)));
}

/// Turns the marks that only ever group digits, such as the no-break space, into plain spaces.
std::string with_plain_spaces(std::string_view text) {
  std::string plain{text};
  for (const std::string_view mark : {"\u00a0", "\u202f", "\u2009", "\u2019", "'", "_"})
    for (std::size_t at = 0; (at = plain.find(mark, at)) != absent;)
      plain.replace(at, mark.size(), 1, ' ');
  return plain;
}

/// "93,763,584" with any one mark, or "9,37,63,584" as India groups it.
parsed_number parse_grouped(std::string_view text) {
  std::size_t at = text.find_first_of("., ");
  if (at == absent)
    return parse_digits(text);
  if (at == 0 || at > 3 || text.starts_with('0'))
    return not_a_number;

  const char mark = text[at];
  std::string digits{text.substr(0, at)};
  while (at != absent) {
    text.remove_prefix(at + 1);
    at = text.find(mark);
    const std::string_view group = text.substr(0, at);
    if (group.size() != 3 && (group.size() != 2 || at == absent))
      return not_a_number;
    digits += group;
  }
  return parse_digits(digits);
}

/// Digits with points, commas or spaces. Only the last point or comma can be a decimal mark.
parsed_number parse_punctuated(std::string_view text) {
  const std::size_t last = text.find_last_of(".,");
  if (last == absent || text.find(text[last]) != last)
    return parse_grouped(text);

  const std::string_view before = text.substr(0, last);
  const std::string_view after = text.substr(last + 1);
  if (!only_digits(after))
    return not_a_number;
  const bool may_group =
      after.size() == 3 && !before.empty() && before.size() <= 3 && !before.starts_with('0');
  if (!may_group)
    return only("0", after) ? parse_grouped(before) : not_whole;
  if (!only_digits(before))
    return not_a_number;
  return {.problem = "could have a decimal mark or a thousands separator; write plain digits, with "
                     "no point or comma",
          .ambiguous = true};
}

} // namespace

parsed_number parse_whole_number(std::string_view text) {
  if (text.empty())
    return {.problem = "is empty"};
  if (only_digits(text))
    return parse_digits(text);
  if (is_word(text.substr(0, 2), "0x"))
    return parse_digits(text.substr(2), 16);
  if (text.starts_with('-'))
    return text.size() > 1 && only_digits(text.substr(1, 1))
               ? parsed_number{.problem = "is negative"}
               : not_a_number;
  if (const std::size_t e = text.find_first_of("eE"); e != absent)
    return parse_scientific(text.substr(0, e), text.substr(e + 1));
  return parse_punctuated(with_plain_spaces(text));
}

} // namespace tools
