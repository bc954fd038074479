#include "tests/tools/process.hpp"

#include <gmock/gmock.h>

namespace programs {
namespace {

using testing::HasSubstr;

void expect_success(const outcome& ended, const std::string& where) {
  ASSERT_EQ(ended.exit_code, 0) << ended;
  EXPECT_THAT(ended.out, HasSubstr(where));
  EXPECT_THAT(ended.out, HasSubstr("16 of 16"));
  EXPECT_EQ(ended.err, "");
}

TEST(pipeline_program, runs_on_the_cpu_when_told_to) {
  const outcome ended = run({PIPELINE_PROGRAM}, with_standins({{"TROUPE_DEVICE", "cpu"}}));
  expect_success(ended, "on cpu with Eigen");
  EXPECT_THAT(ended.out, testing::Not(HasSubstr("No GPU")));
}

TEST(pipeline_program, says_why_it_found_no_gpu) {
  // With the machine's own CUDA libraries, whether or not it has a driver.
  const outcome ended = run({PIPELINE_PROGRAM}, {{"CUDA_VISIBLE_DEVICES", "-1"}});
  expect_success(ended, "on cpu with Eigen");
  EXPECT_THAT(ended.out, testing::ContainsRegex("No GPU, so using the CPU: .*(NVIDIA|cuBLAS)"));
}

TEST(pipeline_program, does_not_replace_a_device_that_was_named) {
  const outcome ended = run({PIPELINE_PROGRAM}, {{"TROUPE_DEVICE", "cuda:63"}});
  EXPECT_EQ(ended.exit_code, 1) << ended;
  EXPECT_THAT(ended.err, HasSubstr("cuda:63"));
}

class pipeline_program_on_standin : public testing::Test {
  void SetUp() override {
    if (!has_cublas)
      GTEST_SKIP() << "built without cuBLAS";
  }
};

TEST_F(pipeline_program_on_standin, is_correct_in_any_order_that_the_streams_run) {
  for (const char* seed : {"1", "2", "3"}) {
    SCOPED_TRACE(std::string{"TROUPE_SIM_SEED="} + seed);
    expect_success(run({PIPELINE_PROGRAM}, with_standins({{"TROUPE_SIM_SEED", seed}})),
                   "on cuda:0 with cuBLAS");
  }
}

TEST_F(pipeline_program_on_standin, notices_wrong_results) {
  const outcome ended =
      run({PIPELINE_PROGRAM}, with_standins({{"TROUPE_CUDA_LIBRARY", FAULTY_CUDART}}));
  EXPECT_EQ(ended.exit_code, 1) << ended;
  EXPECT_THAT(ended.out, HasSubstr(" 0 of 16"));
}

} // namespace
} // namespace programs
