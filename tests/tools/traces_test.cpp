#include "tests/tools/process.hpp"

#include <gtest/gtest.h>

#include <string>

namespace programs {
namespace {

struct shipped_trace {
  const char* name;
  std::uint64_t events;
  std::uint64_t peak_live_bytes;
};

class replay_trace : public testing::TestWithParam<shipped_trace> {
protected:
  static outcome replay_within(std::uint64_t limit_bytes, const char* device,
                               environment variables = {}) {
    return run({REPLAY_PROGRAM, TRACES_DIRECTORY "/" + std::string{GetParam().name} + ".csv",
                "--device", device, "--limit", std::to_string(limit_bytes), "--verify", "--json"},
               std::move(variables));
  }

  static void expect_to_fit(const char* device, environment variables = {}) {
    const std::uint64_t limit_bytes = GetParam().peak_live_bytes * 103 / 100;
    const outcome ended = replay_within(limit_bytes, device, std::move(variables));
    ASSERT_EQ(ended.exit_code, 0) << ended;
    EXPECT_TRUE(ended.flag("verified"));
    EXPECT_EQ(ended.text("device"), device);
    EXPECT_EQ(ended.count("events"), GetParam().events);
    EXPECT_EQ(ended.count("peak_live_bytes"), GetParam().peak_live_bytes);
    EXPECT_GE(ended.count("peak_reserved_bytes"), GetParam().peak_live_bytes);
    EXPECT_LE(ended.count("peak_reserved_bytes"), limit_bytes);
  }
};

TEST_P(replay_trace, fits_in_three_percent_over_its_peak_on_the_cpu) {
  expect_to_fit("cpu");
}

TEST_P(replay_trace, fits_in_three_percent_over_its_peak_on_the_standin) {
  if (!has_standins)
    GTEST_SKIP() << "built without the CUDA Toolkit";
  const std::uint64_t device_bytes = std::uint64_t{4} << 30;
  expect_to_fit("cuda:0", with_standins({{"TROUPE_SIM_MEMORY", std::to_string(device_bytes)}}));
}

TEST_P(replay_trace, does_not_fit_in_less_than_its_peak) {
  const outcome ended = replay_within(GetParam().peak_live_bytes - 1, "cpu");
  EXPECT_EQ(ended.exit_code, 1) << ended;
}

INSTANTIATE_TEST_SUITE_P(shipped, replay_trace,
                         testing::Values(shipped_trace{"resnet50_serve", 14'320, 279'060'552},
                                         shipped_trace{"bert_serve", 26'322, 530'684'352},
                                         shipped_trace{"gpt2_generate", 52'760, 659'397'480},
                                         shipped_trace{"bert_train", 28'548, 2'542'541'480}),
                         [](const auto& each) { return each.param.name; });

} // namespace
} // namespace programs
