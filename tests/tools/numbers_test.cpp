#include "tools/table/numbers.hpp"

#include <gmock/gmock.h>

#include <initializer_list>

namespace {

using texts = std::initializer_list<std::string_view>;

void expect_value(std::uint64_t value, texts spellings) {
  for (const std::string_view text : spellings) {
    const tools::parsed_number number = tools::parse_whole_number(text);
    EXPECT_STREQ(number.problem, nullptr) << text;
    EXPECT_EQ(number.value, value) << text;
  }
}

void expect_problem(const char* problem, texts spellings) {
  for (const std::string_view text : spellings)
    EXPECT_THAT(tools::parse_whole_number(text).problem, testing::HasSubstr(problem)) << text;
}

TEST(replay_numbers, reads_decimal_and_hex) {
  expect_value(4096, {"4096", "004096", "0x1000", "0X1000"});
  expect_value(0x7f3a0000e0ff, {"0x7f3a0000e0ff", "0x7F3A0000E0FF"});
  expect_value(UINT64_MAX, {"18446744073709551615", "0xffffffffffffffff"});
}

TEST(replay_numbers, reads_a_fraction_of_zero) {
  expect_value(4096, {"4096.0", "4096.000", "4096.", "4,096.00"});
  expect_value(4096, {"4096,0", "4.096,00", "4 096,000"});
  expect_value(0, {"0.0", "0.000"});
}

TEST(replay_numbers, reads_thousands_separators) {
  expect_value(93'763'584, {"93,763,584", "93.763.584", "93 763 584", "93'763'584", "93_763_584",
                            "9,37,63,584", "93\u00a0763\u00a0584", "93\u202f763\u202f584"});
  expect_value(4096, {"4 096", "4'096"});
  expect_value(1'000'000, {"1.000.000"});
}

TEST(replay_numbers, refuses_a_mark_with_two_readings) {
  expect_problem("decimal mark or a thousands separator", {"4.096", "4,096", "1.234", "1,234"});
  expect_problem("decimal mark or a thousands separator", {"512.000", "512,000"});
}

TEST(replay_numbers, reads_scientific_notation_only_with_every_digit) {
  expect_value(4096, {"4.096E+03", "4,096E+03", "4.09600e3"});
  expect_value(0, {"0E+00", "0.00E+00"});
  expect_problem("lost digits", {"9.37636E+07", "1E+06", "1.0e999999999"});
}

TEST(replay_numbers, refuses_what_is_not_a_whole_number) {
  expect_problem("is empty", {""});
  expect_problem("is negative", {"-1", "-4,096"});
  expect_problem("not a whole number", {"1.5", "0,125", "4096.125", "4.0965E+03"});
  expect_problem("64 bits", {"18446744073709551616", "0x10000000000000000"});
  expect_problem("not a number",
                 {"NaN", "inf", "-", ".", "0x", "0x-1", "0xfg", "4 KiB", "about 12", "e3", "1e",
                  "1,23,4", "12,34,56", "1234,567,890", "1.234 567", "4 96", "1,,234", "x.234"});
}

} // namespace
