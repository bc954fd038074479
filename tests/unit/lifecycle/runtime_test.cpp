#include "tests/support/expect.hpp"
#include "troupe/troupe.hpp"

#include <spdlog/spdlog.h>

#include <thread>

namespace troupe::testing {
namespace {

TEST(runtime_test, the_default_device_is_the_cpu_and_opens_once) {
  const runtime rt;
  EXPECT_EQ(rt.device().place(), place{});
  EXPECT_EQ(rt.device(), rt.device("CPU"));
  EXPECT_NE(rt.device(), runtime{}.device());
  EXPECT_ERROR(rt.device("cpu:1"), no_such_device, "from 0 to 0");
}

TEST(runtime_test, the_log_is_private_quiet_and_replaceable) {
  std::vector<std::string> lines;
  const auto sink = [&](log_level, std::string_view line) { lines.emplace_back(line); };
  (void)runtime{{.log_sink = sink}}.device().allocate(kib);
  EXPECT_TRUE(lines.empty());

  const runtime rt{{.log_level = log_level::info, .log_sink = sink}};
  (void)rt.device();
  EXPECT_THAT(lines, ::testing::ElementsAre(::testing::StartsWith("opened cpu")));
  EXPECT_EQ(spdlog::get("troupe"), nullptr);
}

TEST(runtime_test, empty_handles_say_so) {
  EXPECT_ERROR(device{}.allocate(1), invalid_argument, "device handle is empty");
  EXPECT_ERROR(stream{}.allocator(), invalid_argument, "stream handle is empty");
  EXPECT_ERROR(buffer{}.idle(), invalid_argument, "buffer is empty");
  EXPECT_ERROR(future<int>{}.get(), invalid_argument, "future is empty");
}

TEST(runtime_test, assigning_over_a_runtime_shuts_it_down) {
  runtime rt;
  const device old = rt.device();
  rt = runtime{};
  EXPECT_ERROR(old.allocate(1), shut_down, "");
  EXPECT_TRUE(rt.device().allocate(1));
  rt.shutdown();
  EXPECT_ERROR(rt.device(), shut_down, "");
}

TEST(runtime_test, any_thread_may_end_it) {
  runtime rt;
  const device cpu = rt.device();
  std::thread{[&] { rt.shutdown(); }}.join();
  EXPECT_ERROR(cpu.make_stream(), shut_down, "");
}

TEST(runtime_test, the_number_of_open_streams_is_bounded) {
  const runtime rt;
  std::vector<stream> streams(1024);
  for (stream& each : streams)
    each = rt.device().make_stream();
  EXPECT_ERROR(rt.device().make_stream(), not_supported, "1024 are open");
  streams.pop_back();
  EXPECT_TRUE(rt.device().make_stream());
}

TEST(runtime_test, a_log_sink_that_would_wait_for_its_own_thread_is_refused) {
  const runtime* listening = nullptr;
  std::optional<error> refusal;
  const auto sink = [&](log_level, std::string_view line) {
    try {
      if (line.starts_with("opened"))
        (void)listening->devices();
    } catch (const error& why) {
      refusal = why;
    }
  };
  const runtime rt{{.log_level = log_level::info, .log_sink = sink}};
  listening = &rt;
  (void)rt.device("cpu");
  ASSERT_TRUE(refusal);
  EXPECT_EQ(refusal->code(), errc::would_block);
}

} // namespace
} // namespace troupe::testing
