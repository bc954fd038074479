#include "tests/tools/process.hpp"

#include <gmock/gmock.h>
#include <spdlog/fmt/fmt.h>

#include <string>
#include <vector>

namespace programs {
namespace {

using testing::HasSubstr;

constexpr std::size_t mib = std::size_t{1} << 20;
const std::string header = "Thread,Time,Action,Pointer,Size,Stream\n";

std::string row(const char* action, std::size_t pointer, std::size_t bytes,
                std::size_t stream = 0) {
  return fmt::format("7,09:30:01.000250,{},{:#x},{},{:#x}\n", action, pointer, bytes, stream);
}

/// Peaks at 40 MiB and 100 bytes on line 4, and never frees the 100.
const std::string sample = header + row("allocate", 1, 8 * mib) + row("allocate", 2, 100, 1) +
                           row("allocate", 3, 32 * mib) + row("allocate failure", 0, 999 * mib) +
                           row("free", 1, 8 * mib, 1) + row("free", 3, 32 * mib);

/// Each block fits in 16 MiB only once the last, which another stream frees, has come back.
std::string relay_between_streams() {
  std::string log = header;
  for (std::size_t turn = 0; turn < 200; ++turn)
    log += row("allocate", 1, 12 * mib, turn % 3) + row("free", 1, 12 * mib, (turn + 1) % 3);
  return log;
}

outcome replay(const std::string& log, std::vector<std::string> flags, environment variables = {}) {
  flags.insert(flags.begin(), {REPLAY_PROGRAM, "-"});
  return run(std::move(flags), std::move(variables), log);
}

void expect_failure(const outcome& ended, int exit_code, const std::string& reason) {
  ASSERT_EQ(ended.exit_code, exit_code) << ended;
  EXPECT_THAT(ended.err, HasSubstr(reason));
  EXPECT_THAT(ended.text("error"), HasSubstr(reason));
  EXPECT_FALSE(ended.flag("ok"));
  EXPECT_FALSE(ended.flag("verified"));
}

TEST(replay_program, reports_in_json) {
  const outcome ended = replay(sample, {"--json", "--verify", "--limit", "64MiB"});
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_EQ(ended.err, "");
  EXPECT_TRUE(ended.flag("ok"));
  EXPECT_TRUE(ended.flag("verified"));
  EXPECT_EQ(ended.text("device"), "cpu");
  EXPECT_EQ(ended.count("events"), 5U);
  EXPECT_EQ(ended.count("streams"), 2U);
  EXPECT_EQ(ended.count("peak_live_bytes"), 40 * mib + 100);
  EXPECT_GE(ended.count("peak_reserved_bytes"), 40 * mib + 100);
  EXPECT_LE(ended.count("peak_reserved_bytes"), 64 * mib);
  EXPECT_EQ(ended.count("limit_bytes"), 64 * mib);
  EXPECT_GT(ended.count("driver_calls"), 0U);
  EXPECT_GT(ended.number("ns_per_op"), 0);
  EXPECT_EQ(ended.count("skipped_failures"), 1U);
  EXPECT_EQ(ended.count("leaked_blocks"), 1U);
  EXPECT_EQ(ended.count("leaked_bytes"), 100U);
}

TEST(replay_program, reports_in_words) {
  const outcome ended = replay(sample, {});
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_THAT(ended.out, HasSubstr("Replayed 5 events from 2 streams on cpu."));
  EXPECT_THAT(ended.out, testing::ContainsRegex("peak live +40\\.0+ MiB"));
  EXPECT_THAT(ended.out, testing::ContainsRegex("skipped +1 failed allocation\n"));
  EXPECT_THAT(ended.out, testing::ContainsRegex("never freed +1 block, 100 B"));
}

TEST(replay_program, replays_logs_that_need_no_memory) {
  for (const std::string& log : {header, header + row("allocate", 0, 0) + row("allocate", 1, 0) +
                                             row("free", 1, 0, 1) + row("free", 0, 0)}) {
    const outcome ended = replay(log, {"--json", "--verify"});
    ASSERT_EQ(ended.exit_code, 0) << ended;
    EXPECT_EQ(ended.count("peak_reserved_bytes"), 0U);
    EXPECT_GE(ended.number("ns_per_op"), 0);
  }
}

TEST(replay_program, names_the_request_that_does_not_fit) {
  const outcome ended = replay(sample, {"--json", "--limit", "32MiB"});
  expect_failure(ended, 1, "line 4: out of memory for the block of 33554432 bytes");
  EXPECT_EQ(ended.count("line"), 4U);
  EXPECT_EQ(ended.count("events"), 2U);
  EXPECT_EQ(ended.count("peak_live_bytes"), 40 * mib + 100);

  expect_failure(replay(header + row("allocate", 1, SIZE_MAX), {"--json"}), 1, "line 2");
}

TEST(replay_program, flags_win_over_the_environment) {
  for (const char* variable : {"TROUPE_LIMIT", "TROUPE_LIMIT_CPU"}) {
    EXPECT_EQ(replay(sample, {}, {{variable, "16MiB"}}).exit_code, 1) << variable;
    EXPECT_EQ(replay(sample, {"--limit", "64MiB"}, {{variable, "16MiB"}}).exit_code, 0) << variable;
  }
  EXPECT_EQ(replay(sample, {}, {{"TROUPE_DEVICE", "cuda:63"}}).exit_code, 2);
  EXPECT_EQ(replay(sample, {"--device", "cpu"}, {{"TROUPE_DEVICE", "cuda:63"}}).exit_code, 0);
}

TEST(replay_program, waits_for_memory_and_for_room_in_a_queue) {
  for (const outcome& ended :
       {replay(relay_between_streams(), {"--limit", "16MiB"}),
        replay(relay_between_streams(), {"--limit", "16MiB"}, {{"TROUPE_RELEASE_THRESHOLD", "1G"}}),
        replay(relay_between_streams(), {"--verify"}, {{"TROUPE_MAX_BACKLOG", "1"}})})
    EXPECT_EQ(ended.exit_code, 0) << ended;
}

TEST(replay_program, refuses_bad_arguments) {
  expect_failure(run({REPLAY_PROGRAM, "--json"}), 2, "FILE");
  expect_failure(replay(sample, {"--fast", "--json"}), 2, "--fast");
  expect_failure(replay(sample, {"--json", "--limit", "plenty"}), 2, "--limit");
  expect_failure(replay(sample, {"--json", "--device", "abacus"}), 2, "abacus");
  expect_failure(replay(sample, {"--json", "--device", "cuda:63"}), 2, "cuda:63");
  expect_failure(replay(sample, {"--json"}, {{"TROUPE_LIMIT", "plenty"}}), 2, "TROUPE_LIMIT");
}

TEST(replay_program, refuses_what_is_not_a_log) {
  const auto replay_file = [](const char* path) { return run({REPLAY_PROGRAM, path, "--json"}); };
  expect_failure(replay_file(TRACES_DIRECTORY "/absent.csv"), 2, "absent.csv': No such file");
  expect_failure(replay_file(TRACES_DIRECTORY), 2, "is a directory");
  expect_failure(replay_file("/dev/zero"), 2, "line 1: found a NUL");
  expect_failure(replay_file(REPLAY_PROGRAM), 2, "line 1: found a NUL");
  expect_failure(replay(sample + row("free", 9, 1), {"--json"}), 2, "line 8: 0x9 is freed");
}

TEST(replay_program, keeps_its_json_valid_whatever_the_input) {
  const outcome ended = replay(header + "7,,lib\351r\351,0x1,1,0\n", {"--json"});
  ASSERT_EQ(ended.exit_code, 2) << ended;
  EXPECT_THAT(ended.text("error"), HasSubstr("line 2: the text after '7,,lib' is not UTF-8"));

  const outcome absent = run({REPLAY_PROGRAM, "lib\351r\351", "--json"});
  ASSERT_EQ(absent.exit_code, 2) << absent;
  EXPECT_THAT(absent.text("error"), HasSubstr("lib\ufffdr\ufffd"));
}

TEST(replay_program, explains_itself) {
  const outcome ended = run({REPLAY_PROGRAM, "--help"});
  EXPECT_EQ(ended.exit_code, 0);
  for (const char* topic :
       {"--device", "--limit", "--find-limit", "--plot", "--verify", "--json", "Exit codes"})
    EXPECT_THAT(ended.out, HasSubstr(topic));
}

class replay_program_on_standin : public testing::Test {
  void SetUp() override {
    if (!has_standins)
      GTEST_SKIP() << "built without the CUDA Toolkit";
  }
};

TEST_F(replay_program_on_standin, passes_blocks_between_streams) {
  for (const char* virtual_memory : {"1", "0"}) {
    const outcome ended =
        replay(relay_between_streams(), {"--device", "cuda:0", "--verify", "--limit", "24MiB"},
               with_standins({{"TROUPE_SIM_VIRTUAL_MEMORY", virtual_memory}}));
    EXPECT_EQ(ended.exit_code, 0) << ended;
  }
}

TEST_F(replay_program_on_standin, the_limit_flag_wins_over_the_limit_of_one_device) {
  const outcome ended =
      replay(sample, {"--json", "--device", "cuda:1", "--limit", "64MiB"},
             with_standins({{"TROUPE_SIM_DEVICES", "2"}, {"TROUPE_LIMIT_CUDA_1", "16MiB"}}));
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_EQ(ended.text("device"), "cuda:1");
  EXPECT_EQ(ended.count("limit_bytes"), 64 * mib);
}

TEST_F(replay_program_on_standin, runs_out_of_memory_on_a_small_device) {
  expect_failure(replay(sample, {"--json", "--device", "cuda"},
                        with_standins({{"TROUPE_SIM_MEMORY", std::to_string(32 * mib)}})),
                 1, "line 4: out of memory");
}

TEST_F(replay_program_on_standin, verification_catches_a_driver_that_corrupts_copies) {
  const environment faulty = with_standins({{"TROUPE_CUDA_LIBRARY", FAULTY_CUDART}});
  EXPECT_EQ(replay(sample, {"--device", "cuda"}, faulty).exit_code, 0);
  expect_failure(replay(sample, {"--json", "--device", "cuda", "--verify"}, faulty), 3,
                 "line 6: verification failed");
}

} // namespace
} // namespace programs
