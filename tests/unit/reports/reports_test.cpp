// How recordings and snapshots fail. tests/reports looks at what is in them.

#include "tests/support/expect.hpp"
#include "troupe/troupe.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace troupe::testing {
namespace {

namespace fs = std::filesystem;

struct reports_test : ::testing::Test {
  reports_test() { fs::create_directories(folder); }
  ~reports_test() override { fs::remove_all(folder); }

  const fs::path folder = ::testing::TempDir() + "troupe-reports-" + std::to_string(getpid());
};

TEST_F(reports_test, a_recording_that_cannot_be_kept_is_refused_at_the_start) {
  std::ofstream{folder / "file"} << "kept";
  EXPECT_ERROR(runtime{{.recording = folder / "file"}}, invalid_argument, "Not a directory");
  EXPECT_ERROR(runtime({.recording = folder, .max_recording = 4095}), invalid_argument, "at least");
  EXPECT_ERROR(runtime{}.save_recording(), not_supported, "TROUPE_RECORDING");
  EXPECT_FALSE(fs::exists(folder / "run-1"));
}

TEST_F(reports_test, each_runtime_has_a_folder_of_its_own) {
  const runtime first{{.recording = folder}};
  const runtime second{{.recording = folder}};
  EXPECT_EQ(second.save_recording(), folder / "run-2");
  EXPECT_EQ(first.save_recording(), folder / "run-1");
}

TEST_F(reports_test, a_failure_to_save_at_shutdown_is_logged) {
  std::string logged;
  runtime rt{
      {.recording = folder, .log_sink = [&](log_level, std::string_view line) { logged += line; }}};
  fs::remove(folder / "run-1");
  rt.shutdown();
  EXPECT_THAT(logged, ::testing::HasSubstr("timeline.json\": No such file"));
}

TEST_F(reports_test, a_snapshot_that_cannot_be_written_names_its_file) {
  runtime rt;
  const device cpu = rt.device();
  for (const std::string& path : std::vector<std::string>{folder, folder / "no/x", "/dev/full", ""})
    EXPECT_THAT([&] { cpu.save_snapshot(path); },
                ::testing::ThrowsMessage<std::system_error>(
                    ::testing::HasSubstr("cannot write \"" + path + '"')));
  rt.shutdown();
  EXPECT_ERROR(cpu.save_snapshot(folder / "late"), shut_down, "");
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(reports_test, a_snapshot_goes_through_a_link_and_may_be_taken_in_a_task) {
  const runtime rt;
  std::ofstream{folder / "older"}.close();
  fs::create_symlink("older", folder / "link");
  const auto save = [&](task& t) { t.device().save_snapshot(folder / "link"); };
  rt.device().make_stream().submit(save).sync().get();
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_GT(fs::file_size(folder / "older"), 0U);
}

TEST_F(reports_test, a_name_is_bounded_whether_or_not_it_is_recorded) {
  const runtime rt;
  const std::string name(257, 'x');
  EXPECT_ERROR(rt.device().make_stream().submit({.name = name}, [](task&) {}), invalid_argument,
               "256 bytes");
}

} // namespace
} // namespace troupe::testing
