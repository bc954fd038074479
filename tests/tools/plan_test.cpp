#include "tests/tools/process.hpp"

#include <gmock/gmock.h>
#include <spdlog/fmt/fmt.h>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace programs::planning {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

const std::string columns = "id,lower,upper,size\n";

/// In 1,000 bytes there is one best plan, and it leaves out `b`.
const std::string three = columns + "a,0,2,1000\nb,1,3,600\nc,2,4,1000\n";
const std::string three_planned =
    "id,lower,upper,size,offset\na,0,2,1000,0\nb,1,3,600,\nc,2,4,1000,0\n";

outcome plan(const std::string& table, std::vector<std::string> flags = {"--output", "-"},
             const std::string& capacity = "1000") {
  flags.insert(flags.begin(), {PLAN_PROGRAM, "-", "--capacity", capacity});
  return run(std::move(flags), {}, table);
}

void expect_refusal(const outcome& ended, const std::string& reason, int exit_code = 2) {
  EXPECT_EQ(ended.exit_code, exit_code) << ended;
  EXPECT_THAT(ended.err, HasSubstr(reason));
  EXPECT_EQ(ended.out, "");
}

TEST(plan_program, sums_up_the_plan) {
  const outcome ended = plan(three, {});
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_THAT(ended.out, HasSubstr("buffers placed   2 of 3\n"));
  EXPECT_THAT(ended.out, HasSubstr("bytes placed     2000 of 2600 (76.92%)\n"));
  EXPECT_THAT(ended.out, HasSubstr("peak live bytes  1600 "));
  EXPECT_THAT(plan(three, {}, "100%").out, HasSubstr("2600 of 2600 (100.00%)"));
  EXPECT_THAT(plan(columns, {}).out, HasSubstr("buffers placed   0 of 0\n"));
  EXPECT_THAT(plan(columns + "a,0,1,1000000\nb,0,1,1\n", {}, "1MB").out, HasSubstr("(99.99%)"));
}

TEST(plan_program, repeats_the_rows_with_an_offset_and_reads_them_again) {
  const outcome ended = plan(three);
  EXPECT_EQ(ended.out, three_planned);
  EXPECT_THAT(ended.err, HasSubstr("2 of 3"));
  EXPECT_EQ(plan(three_planned).out, three_planned);
}

TEST(plan_program, keeps_other_columns_and_the_users_text) {
  EXPECT_EQ(plan("note,size,Offset,ID,upper,lower\n\"x, \"\"y\"\"\nz\",8,99,\"#1\",2,-5\n").out,
            "note,size,offset,ID,upper,lower\n\"x, \"\"y\"\"\nz\",8,0,\"#1\",2,-5\n");
}

TEST(plan_program, writes_no_formula_and_reads_the_same_ids_back) {
  const std::vector<std::pair<std::string, std::string>> cells{
      {"=1+1", "\"'=1+1\""},     {"'=1+1", "\"''=1+1\""},   {"+A1", "'+A1"},
      {"-2+3", "'-2+3"},         {"@SUM(A1)", "'@SUM(A1)"}, {"\" =2\"", "\"' =2\""},
      {"\"\t=3\"", "\"'\t=3\""}, {"\uff1d4", "'\uff1d4"},   {"\"@5\u00a0\"", "\"'@5\u00a0\""},
      {"-1.5", "-1.5"},          {"'tis", "'tis"}};
  std::string table = "id,lower,upper,size,@note\n";
  std::string planned = "id,lower,upper,size,'@note,offset\n";
  for (const auto& [given, written] : cells) {
    table += fmt::format("{0},-1_000,-1_000,\"\t8\",{0}\n", given);
    planned += fmt::format("{0},-1_000,-1_000,\"\t8\",{0},0\n", written);
  }
  EXPECT_EQ(plan(table).out, planned);
  EXPECT_EQ(plan(planned).out, planned);

  const std::string live = columns + "=1+1,0,1,8\n'=1+1,1,2,8\n\" =2\",2,3,8\n";
  const std::string drawn = plan(live, {"--svg", "-"}).out;
  EXPECT_THAT(drawn, HasSubstr("<title>=1+1: "));
  EXPECT_EQ(plan(plan(live).out, {"--svg", "-"}).out, drawn);
  EXPECT_EQ(plan("id,lower,upper,size,offset\n\"=1+1\",0,1,8,0\n").out,
            "id,lower,upper,size,offset\n\"'=1+1\",0,1,8,0\n");
}

TEST(plan_program, takes_any_share_of_the_peak_as_its_capacity) {
  EXPECT_THAT(plan(three, {}, "105%").out, HasSubstr("capacity         1680 "));
  EXPECT_THAT(plan(three, {}, " 62.5 %").out, HasSubstr("capacity         1000 "));
  EXPECT_THAT(plan(three, {}, std::string(30, '9') + '%').out, HasSubstr("3 of 3"));
  for (const char* share : {"%", "-5%", "inf%", "1,5%", "1.0.5%"})
    expect_refusal(plan(three, {}, share), "write it like 80% or 102.5%");
  expect_refusal(plan(three, {}, "1.0"), "write it like 100%");
}

TEST(plan_program, keeps_a_first_cell_that_starts_like_something_else) {
  for (const std::string id : {"\"\na\"", "\"#1\na\"", "\"\ufeffa\""})
    EXPECT_THAT(plan(columns + id + ",0,1,8\n").out, HasSubstr("offset\n" + id + ",0,1,8,0\n"));
}

TEST(plan_program, takes_no_table_whose_output_would_be_too_wide_to_read) {
  const auto with_columns = [](std::size_t count) {
    return "id,lower,upper,size" + std::string(count - 4, ',') + "\n";
  };
  EXPECT_EQ(plan(plan(with_columns(255)).out).exit_code, 0);
  expect_refusal(plan(with_columns(256)), "at most 256 columns");
}

TEST(plan_program, weighs_by_accesses_and_aligns) {
  const outcome weighed = plan("id,lower,upper,size,accesses\na,0,2,1000,\nb,1,3,600,5\n");
  EXPECT_THAT(weighed.out, HasSubstr("a,0,2,1000,,\nb,1,3,600,5,0\n"));
  EXPECT_THAT(weighed.err, HasSubstr("by accesses      75.00%"));
  EXPECT_THAT(plan(columns + "a,0,1,500\nb,0,1,488\n", {"--output", "-", "--alignment", "512"}).out,
              HasSubstr("a,0,1,500,0\nb,0,1,488,512\n"));
}

TEST(plan_program, reads_files_as_spreadsheets_save_them) {
  for (const char* table :
       {"id,lower,upper,size\r\na,0,2,1000\r\nb,1,3,600\r\nc,2,4,1000",
        "Buffers of a model,,,\n,,,\nid,lower,upper,size\na,0,2,1000\n,,,\nb,1,3,600\nc,2,4,1000\n",
        "\"id\", \"lower\", \"upper\", \"size\"\n a ,0,2,1000\n\nb, 1, 3, \"600\"\nc,2,4,1000,,\n"})
    EXPECT_EQ(plan(table).out, three_planned) << table;
  EXPECT_EQ(plan("sep=;\nID;Lower;Upper;Size\na,b;0;2;1000\n").out,
            "ID;Lower;Upper;Size;offset\na,b;0;2;1000;0\n");
  EXPECT_THAT(plan(columns + "a,0.0,2.0,\"1,000.00\"\n").err, HasSubstr("1000 of 1000"));
}

TEST(plan_program, marks_its_output_as_unicode_if_the_input_was) {
  const std::string marked = "\ufeffid,lower,upper,size,offset\ncaf\u00e9,0,1,8,0\n";
  EXPECT_EQ(plan("\ufeffid,lower,upper,size\r\ncaf\u00e9,0,1,8\r\n").out, marked);
  EXPECT_EQ(plan(marked).out, marked);

  std::string utf16;
  for (const char latin1 : columns + "caf\xe9,0,1,8\n")
    utf16 += {latin1, '\0'};
  EXPECT_EQ(plan("\xff\xfe" + utf16).out, marked);
  expect_refusal(plan(utf16), "UTF-16 without a byte order mark");
}

TEST(plan_program, names_the_line_and_the_cause_of_bad_input) {
  expect_refusal(plan(""), "the input is empty");
  expect_refusal(plan("a,0,2,8\n"), "line 1: this row has no header above it");
  expect_refusal(plan("id,lower,size\n"), "line 1: the header has no upper column");
  expect_refusal(plan(columns + "a,3,2,8\n"), "line 2: the upper '2' is before the lower, 3");
  expect_refusal(plan(columns + "a,0,2,-8\n"), "line 2: the size '-8'");
  expect_refusal(plan(columns + "a,0,soon,8\n"), "line 2: the upper 'soon'");
  expect_refusal(plan(columns + "a,0,9223372036854775808,8\n"), "does not fit in 63 bits");
  expect_refusal(plan(columns + "a,0,2\n"), "ends before its size column");
  expect_refusal(plan(columns + "a,0,2,4,096\n"), "put quotes around");
  expect_refusal(plan(columns + "caf\xe9,0,2,8\n"), "line 2: the text after 'caf' is not UTF-8");
  expect_refusal(plan(columns + "a,0,2,\"1,000\"\n"), "line 2: the size '1,000' could have a");
  expect_refusal(plan("a,0,2,\"1,000\"\n" + three), "line 1: this row has no header above it");
  expect_refusal(plan(columns + ",0,2,8\n"), "line 2: the id '' is empty");
  expect_refusal(plan(columns + "#1,0,2,8\n"), "could be a comment or a row");
  expect_refusal(plan(three + "a,5,6,8\n"), "line 5: the id 'a' is also on line 2");
  expect_refusal(plan(three + "Total,3,9,2600\n"), "line 5: this row adds up the others");
  EXPECT_EQ(plan(three + "total,3,9,8\n").exit_code, 0);
  expect_refusal(plan(three + "d,5,6,18446744073709551615\n"), "add up to more than 64 bits");
  expect_refusal(plan("id,lower,upper,size,alignment\na,0,2,8,64\n"),
                 "does not divide --alignment");
}

TEST(plan_program, refuses_more_buffers_than_its_limit) {
  std::string table = columns;
  for (int row = 0; row <= 200'000; ++row)
    table += std::to_string(row) + ",0,1,1\n";
  expect_refusal(plan(table), "line 200002: a table may have at most 200000 buffers");
}

TEST(plan_program, names_a_bad_option) {
  expect_refusal(run({PLAN_PROGRAM, "-"}), "--capacity is required");
  expect_refusal(run({PLAN_PROGRAM, "absent.csv", "--capacity", "8"}), "cannot open 'absent.csv'");
  expect_refusal(plan(three, {}, "lots"), "--capacity: ");
  expect_refusal(plan(three, {"--alignment", "24"}), "24 is not a power of two");
  expect_refusal(plan(three, {"--time-limit", "nan"}), "is not from 0 to 3600 seconds");
}

TEST(plan_program, draws_each_buffer_where_it_lies) {
  const std::string svg = plan(three, {"--svg", "-"}).out;
  EXPECT_THAT(svg, testing::StartsWith("<svg "));
  EXPECT_THAT(svg, testing::EndsWith("</svg>\n"));
  // `c` takes the second half of the time, and all of the height.
  EXPECT_THAT(
      svg, testing::ContainsRegex(R"(x="625.000" y="44.000" width="525.000" height="560.000"[^>]*>)"
                                  "<title>c: 1000 bytes from 2 until 4, at offset 0<"));
  EXPECT_THAT(svg, HasSubstr("<title>b: 600 bytes from 1 until 3, left out<"));
  EXPECT_THAT(plan(three, {"--svg", "-"}, "1600").out, Not(HasSubstr("Left out")));
}

TEST(plan_program, draws_ids_as_text_and_extremes_as_numbers) {
  const std::string svg = plan(columns + "<b>&\uffff\x01\u00e9,0,1,8\n", {"--svg", "-"}).out;
  EXPECT_THAT(svg, HasSubstr("<title>&#60;b&#62;&#38;\ufffd\ufffd\u00e9: "));
  EXPECT_THAT(svg, Not(HasSubstr("<b>")));
  for (const char* rows : {"", "a,0,0,0\n", "a,-9223372036854775807,9223372036854775807,9\n"}) {
    const outcome ended = plan(columns + rows, {"--svg", "-"}, "0");
    EXPECT_EQ(ended.exit_code, 0) << ended;
    EXPECT_THAT(ended.out, Not(testing::ContainsRegex("nan|inf")));
  }
}

class plan_files : public testing::Test {
protected:
  plan_files() { fs::create_directory(folder_); }
  ~plan_files() override { fs::remove_all(folder_); }

  std::string path(const char* name) const { return folder_ / name; }

  std::string write(const char* name, const std::string& text) const {
    std::ofstream{path(name)} << text;
    return path(name);
  }

  std::string read(const char* name) const {
    std::ifstream file{path(name)};
    return {std::istreambuf_iterator<char>{file}, {}};
  }

  std::ptrdiff_t files() const { return std::distance(fs::directory_iterator{folder_}, {}); }

private:
  fs::path folder_ = fs::temp_directory_path() / fmt::format("troupe-plan-test-{}", getpid());
};

TEST_F(plan_files, writes_both_outputs) {
  const outcome ended = run({PLAN_PROGRAM, write("in.csv", three), "--capacity", "1000", "--output",
                             write("out.csv", "old"), "--svg", path("out.svg")});
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_EQ(read("out.csv"), three_planned);
  EXPECT_THAT(read("out.svg"), HasSubstr("2 of 3 buffers"));
  EXPECT_EQ(files(), 3);
}

TEST_F(plan_files, replaces_a_file_through_a_link_and_keeps_its_permissions) {
  const std::string longest_name(255, 'n');
  const std::string older = write(longest_name.c_str(), "old");
  const fs::perms unusual = fs::perms::owner_all | fs::perms::others_read;
  fs::permissions(older, unusual);
  fs::create_symlink(older, path("link.csv"));
  ASSERT_EQ(plan(three, {"--output", path("link.csv")}).exit_code, 0);
  EXPECT_EQ(read(longest_name.c_str()), three_planned);
  EXPECT_EQ(fs::status(older).permissions(), unusual);
  EXPECT_EQ(files(), 2);
}

TEST_F(plan_files, a_failure_changes_no_file) {
  const std::string kept = write("kept.csv", three);
  fs::create_symlink(kept, path("link.csv"));
  expect_refusal(run({PLAN_PROGRAM, kept, "--capacity", "8", "--output", path("link.csv")}),
                 "is the input");
  expect_refusal(plan("nonsense", {"--output", kept}), "without a header");
  expect_refusal(plan(three, {"--output", kept, "--svg", kept}), "name the same file");
  expect_refusal(plan(three, {"--output", kept, "--svg", path("absent/a.svg")}), "cannot write");
  expect_refusal(plan(three, {"--output", kept, "--svg", "/dev/full"}), "No space left", 3);
  EXPECT_EQ(read("kept.csv"), three);
  EXPECT_EQ(files(), 2);
}

TEST_F(plan_files, the_benchmark_scores_each_set_and_fails_below_its_target) {
  if (std::string_view{PACKING_PROGRAM}.empty())
    GTEST_SKIP() << "the benchmarks are not built";
  expect_refusal(run({PACKING_PROGRAM, path(".")}), "NAME.CAPACITY.csv");
  write("roomy.1600.csv", three);
  EXPECT_EQ(run({PACKING_PROGRAM, path(".")}).exit_code, 0);
  write("tight.1000.csv", three);
  const outcome ended = run({PACKING_PROGRAM, path(".")});
  EXPECT_EQ(ended.exit_code, 1) << ended;
  EXPECT_THAT(ended.out, testing::ContainsRegex("tight .* 76.92%"));
  EXPECT_THAT(ended.out, HasSubstr("mean 88.46%"));
}

} // namespace
} // namespace programs::planning
