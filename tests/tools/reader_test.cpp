#include "tools/output/failure.hpp"
#include "tools/replay/trace.hpp"

#include <gmock/gmock.h>

#include <sstream>
#include <string>

namespace {

using namespace std::string_literals;
using replay::action;
using replay::event;
using testing::ElementsAre;

const std::string header = "Thread,Time,Action,Pointer,Size,Stream\n";
const std::string allocations = "7,09:30:01.000250,allocate,0x7f00,4096,0\n"
                                "7,09:30:01.000251,allocate,0x9f00,1000000,0x55d0\n";
const std::string frees = "7,09:30:01.000252,free,0x7f00,4096,0x55d0\n"
                          "7,09:30:01.000253,free,0x9f00,1000000,0x55d0\n";
const std::string sample = header + allocations + frees;

replay::trace parse(const std::string& text, const replay::limits& most = {}) {
  std::istringstream input{text};
  replay::progress silent;
  return replay::read_trace(input, silent, most);
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// Takes each byte as a code point, as Latin-1 does, and gives it `width` bytes.
std::string widened(const std::string& text, std::size_t width, bool big_endian) {
  const std::string zeros(width - 1, '\0');
  std::string wide;
  for (const char c : text)
    wide += big_endian ? zeros + c : c + zeros;
  return wide;
}

void expect_sample(const std::string& text) {
  SCOPED_TRACE(text);
  std::vector<event> events = parse(text).events;
  for (event& each : events)
    each.line = 0;
  EXPECT_THAT(events, ElementsAre(event{4096, 0, 0, 0, action::allocate},
                                  event{1'000'000, 0, 1, 1, action::allocate},
                                  event{4096, 0, 0, 1, action::free_elsewhere},
                                  event{1'000'000, 0, 1, 1, action::free}));
}

void expect_refusal(const std::string& text, std::size_t line, const std::string& reason,
                    const replay::limits& most = {}) {
  SCOPED_TRACE(text.substr(0, 400));
  try {
    parse(text, most);
    ADD_FAILURE() << "the log was accepted";
  } catch (const tools::failure& why) {
    EXPECT_EQ(why.code(), tools::exit_code::bad_input);
    EXPECT_THAT(why.what(), testing::StartsWith("line " + std::to_string(line) + ": "));
    EXPECT_THAT(why.what(), testing::HasSubstr(reason));
  }
}

TEST(replay_reader, reads_a_log_as_rmm_writes_it) {
  expect_sample(sample);
  const replay::trace log = parse(sample);
  EXPECT_EQ(log.peak_live_bytes, 1'004'096U);
  EXPECT_EQ(log.streams, 2U);
  EXPECT_THAT(log.leaks, testing::IsEmpty());
}

TEST(replay_reader, reads_any_line_ends) {
  expect_sample(replaced(sample, "\n", "\r\n"));
  expect_sample(replaced(sample, "\n", "\r"));
  expect_sample(header + replaced(allocations, "\n", "\r\n") + frees);
  expect_sample(sample.substr(0, sample.size() - 1));
}

TEST(replay_reader, reads_utf8_or_what_a_byte_order_mark_says) {
  expect_sample("\ufeffAction,Pointer,Size,Stream\nallocate,0x7f00,4096,0\n" + header +
                allocations.substr(allocations.find('\n')) + frees);
  const std::string spaced = replaced(replaced(sample, "\n", "\r\n"), "4096", "4\240096");
  expect_sample(replaced(spaced, "\240", "\u00a0"));
  expect_sample("\xff\xfe" + widened(spaced, 2, false));
  expect_sample("\xfe\xff" + widened(spaced, 2, true));
  expect_sample("\xff\xfe\0\0"s + widened(spaced, 4, false));
  expect_sample("\0\0\xfe\xff"s + widened(spaced, 4, true));
}

TEST(replay_reader, reads_a_character_that_lies_across_two_chunks) {
  for (std::size_t padding = 0; padding < 4; ++padding) {
    std::string narrow(padding, ' ');
    std::string wide = "\xfe\xff" + widened(narrow, 2, true);
    for (int count = 1; count <= 20'000; ++count) {
      const std::string line_end = count % 10'000 == 0 ? "\n" : "";
      narrow += "\U0001f601" + line_end;
      wide += "\xd8\x3d\xde\x01" + widened(line_end, 2, true);
    }
    expect_sample(narrow + sample);
    expect_sample(wide + widened(sample, 2, true));
  }
}

TEST(replay_reader, refuses_other_encodings_with_the_line_and_the_fix) {
  for (const bool big_endian : {false, true})
    expect_refusal(widened(sample, 2, big_endian), 1, "UTF-16 without a byte order mark");
  expect_refusal(sample + "caf\xe9,,allocate,0x1,1,0\n", 6,
                 "the text after 'caf' is not UTF-8; save the file as UTF-8");
  expect_refusal(replaced(sample, "4096", "4\240096"), 2, "is not UTF-8");
  expect_refusal(replaced(sample, "\n", "\r") + "\xe9\r", 6, "is not UTF-8");
  expect_refusal(sample + std::string(70'000, '\n') + "\xff", 70'006, "is not UTF-8");
}

TEST(replay_reader, refuses_half_of_a_character) {
  const std::string wide = "\xff\xfe" + widened(sample, 2, false);
  expect_refusal(sample + "# \xc3", 6, "is not UTF-8");
  expect_refusal(wide + "7", 6, "is not UTF-16LE");
  expect_refusal(wide + "\x3d\xd8" + widened(frees, 2, false), 6, "is not UTF-16LE");
}

TEST(replay_reader, reads_any_separator) {
  for (const char* separator : {";", "\t", "|", " , ", ";\t"})
    expect_sample(replaced(sample, ",", separator));
  expect_sample("sep=;\n" + replaced(replaced(sample, ",", ";"), "01.", "01,"));
  expect_sample(replaced(sample, "\n", ",\n"));
  expect_sample(header + replaced(allocations + frees, "\n", ",,\n"));
}

TEST(replay_reader, reads_quoted_cells) {
  expect_sample('"' + replaced(replaced(sample, ",", R"(", ")"), "\n", "\"\n\"") + '"');
  expect_sample(replaced(sample, "1000000", R"("1,000,000")"));
  expect_sample(replaced(sample, "7,09", "\"a \"\"b\"\",\n\n# c\",09"));
}

TEST(replay_reader, skips_titles_comments_and_blank_rows) {
  expect_sample("Tuesday's \"run,,,\n,,,\nSize,large\n" + sample);
  expect_sample("# exported\n" + header + "\n \t\n" + allocations + "\"# a, b\",,\n" + frees +
                ",,,,,\n#7,09:30:01.000254,allocate,0x1,1,0\n");
  expect_sample("```csv\n" + sample + "```\n");
}

TEST(replay_reader, keeps_a_row_that_starts_with_a_spreadsheet_error) {
  expect_sample(replaced(sample, "7,09", "#N/A,09"));
}

TEST(replay_reader, finds_columns_by_name_under_each_header) {
  expect_sample(replaced(sample, "Action,Pointer", " ACTION ,pointer"));
  expect_sample(header + allocations + header + frees);
  expect_sample(header + allocations + "\ufeffStream;Note;Size;Pointer;Action\n" +
                "0x55D0;a pointer;4096.0;0x7F00;Deallocate\n0x55d0;;1.000.000;0x9f00;FREE\n");
}

TEST(replay_reader, counts_failures_and_allows_null_blocks) {
  const replay::trace log = parse(header + "7,,allocate failure,(nil),99999999999999,0\n"
                                           "7,,allocate,(nil),0,(nil)\n"
                                           "7,,allocate,0,0,0x0\n"
                                           "7,,free,0x0,0,0\n");
  EXPECT_EQ(log.skipped_failures, 1U);
  EXPECT_THAT(log.events, testing::SizeIs(3));
  EXPECT_THAT(log.events, testing::Each(testing::Field(&event::what, action::nothing)));
  EXPECT_EQ(log.streams, 1U);
  EXPECT_EQ(log.peak_live_bytes, 0U);
}

TEST(replay_reader, a_pointer_may_recur_and_may_stay_live) {
  const replay::trace log = parse(sample + allocations);
  EXPECT_EQ(log.slots, 2U);
  EXPECT_EQ(log.peak_live_bytes, 1'004'096U);
  EXPECT_THAT(log.leaks,
              ElementsAre(testing::Field(&event::line, 6U), testing::Field(&event::line, 7U)));
}

TEST(replay_reader, a_header_alone_is_an_empty_log) {
  EXPECT_THAT(parse(header).events, testing::IsEmpty());
}

TEST(replay_reader, refuses_a_bad_header) {
  expect_refusal("", 1, "empty");
  expect_refusal("some\nprose\n", 2, "without a header");
  expect_refusal("title\n" + allocations + sample, 2, "no header above it");
  expect_refusal("\n" + replaced(sample, "Size", "Bytes"), 2, "no Size column");
  expect_refusal(replaced(sample, "Time", "size"), 1, "more than one Size column");
}

TEST(replay_reader, refuses_a_bad_row) {
  expect_refusal(sample + "7,,resize,0x1,1,0\n", 6, "the Action 'resize'");
  expect_refusal(sample + "7,,allocate,\x1b[0m,1,0\n", 6, "the Pointer '\\x1b[0m' is not a number");
  expect_refusal(sample + "7,,allocate,0x1,9.4E+07,0\n", 6, "the Size '9.4E+07' may have lost");
  expect_refusal(sample + "7,,allocate,0x1,1,\n", 6, "the Stream '' is empty");
  expect_refusal(sample + "7,,allocate,0x1,40", 6, "ends before its Stream column");
  expect_refusal(sample + "7,\",allocate,0x1,1,0\n" + allocations, 6, "not closed");
  expect_refusal(sample + "7,,allocate,0x1,\"1\"2,0\n", 6, "after its closing quote");
}

TEST(replay_reader, refuses_a_number_with_two_readings_whatever_the_separator) {
  for (const char* separator : {",", ";", "\t"})
    for (const std::string size : {"4,096", "4.096"})
      expect_refusal(
          replaced(replaced(sample, ",", separator), "4096", '"' + size + '"'), 2,
          "the Size '" + size +
              "' could have a decimal mark or a thousands separator; write plain digits");
}

TEST(replay_reader, refuses_a_size_that_a_bare_comma_has_split) {
  expect_refusal(header + "7,,allocate,0x1,4,096,0\n", 2, "7 cells and the header has 6");
  expect_refusal(replaced(header, "\n", ",Note\n") + "7,,allocate,0x1,4,096,0,\n", 2, "8 cells");
}

TEST(replay_reader, refuses_events_that_contradict_each_other) {
  expect_refusal(sample + frees, 6, "0x7f00 is freed, but is not allocated");
  expect_refusal(header + allocations + allocations, 4, "still live from line 2");
  expect_refusal(header + allocations + "7,,free,0x9f00,8,0\n", 4, "line 3 allocated 1000000");
  expect_refusal(header + "7,,allocate,(nil),8,0\n", 2, "null pointer");
  expect_refusal(header + allocations + "7,,allocate,0x1,0xffffffffffffffff,0\n", 4, "64 bits");
}

TEST(replay_reader, counts_lines_as_an_editor_does) {
  const std::string text = "title\n\n" + header + "\"two\nlines\",,allocate,0x1,1,0\nnonsense\n";
  for (const char* line_end : {"\n", "\r\n", "\r"})
    expect_refusal(replaced(text, "\n", line_end), 6, "'nonsense'");
}

TEST(replay_reader, allows_a_thousand_streams) {
  std::string text = header;
  for (int stream = 0; stream < 1000; ++stream)
    text += "7,,allocate,0,0," + std::to_string(stream) + "\n";
  EXPECT_EQ(parse(text).streams, 1000U);
  expect_refusal(text + "7,,allocate,0,0,1000\n", 1002, "at most 1000 streams");
}

TEST(replay_reader, refuses_what_is_not_text_or_is_too_large) {
  expect_refusal("\x1f\x8b\x08\0\0"s, 1, "unpack it if it is compressed");
  expect_refusal("PK\x03\x04\x14\0"s, 1, "NUL");
  expect_refusal(header + std::string(70'000, 'x'), 2, "at most 65536 bytes");
  expect_refusal(std::string(1001, '\n') + sample, 1001, "at most 1000 lines above it");
  expect_refusal(sample, 5, "at most 4 lines", {.lines = 4});
  expect_refusal(sample, 3, "at most 1 live blocks", {.live_blocks = 1});
  EXPECT_THROW(parse(sample, {.file_bytes = sample.size() - 1}), tools::failure);
}

} // namespace
