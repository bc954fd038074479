#include "tests/support/expect.hpp"
#include "troupe/troupe.hpp"

#include <cstdlib>

namespace troupe::testing {
namespace {

/// Reads the settings with just these variables set.
config read_with(std::vector<std::string> variables, config base = {.max_backlog = 5}) {
  std::vector<char*> pointers;
  pointers.reserve(variables.size() + 1);
  for (std::string& each : variables)
    pointers.push_back(each.data());
  pointers.push_back(nullptr);
  const auto restore = [](char** old) { environ = old; };
  const std::unique_ptr<char*, decltype(restore)> old{std::exchange(environ, pointers.data())};
  return config::from_env(std::move(base));
}

TEST(memory_size_test, reads_sizes_as_people_type_them) {
  const std::vector<std::pair<const char*, std::size_t>> sizes{{"4096", 4096},
                                                               {"512MiB", 512 * mib},
                                                               {"1.5 GB", 1'500'000'000},
                                                               {"1.5gib", 1536 * mib},
                                                               {" 2 G\r\n", 2048 * mib},
                                                               {"64k", 64 * kib},
                                                               {"3Mi", 3 * mib},
                                                               {"10 kB", 10'000},
                                                               {"7 bytes", 7},
                                                               {".5MiB", 512 * kib},
                                                               {"80%", 800},
                                                               {"12.5 %", 125},
                                                               {"0", 0},
                                                               {"100%", 1000},
                                                               {"18446744073709551615", SIZE_MAX}};
  for (const auto& [text, expected] : sizes)
    EXPECT_EQ(memory_size::parse(text).bytes_of(1000), expected) << text;
}

TEST(memory_size_test, refuses_what_it_would_have_to_guess) {
  for (const char* text :
       {"", "lots", "-1", "1,5GB", "1.2.3", "5 parsecs", "1e9", "GiB", "nan", "1 GiB x"})
    EXPECT_ERROR(memory_size::parse(text), invalid_argument, "write it like") << text;
  for (const char* text : {"0.8", "1.0", "1.", "1.00", "80.0", "4096.5"})
    EXPECT_ERROR(memory_size::parse(text), invalid_argument, "a fraction needs a unit") << text;
  EXPECT_EQ(memory_size::parse("8388608.0").bytes_of(0), 8 * mib);
  EXPECT_ERROR(memory_size::parse("101%"), invalid_argument, "0% to 100%");
  EXPECT_ERROR(memory_size::parse("18446744073709551616"), invalid_argument, "64 bits");
  EXPECT_ERROR(memory_size::parse("99999999TiB"), invalid_argument, "64 bits");
}

static_assert(std::is_convertible_v<int, memory_size> &&
              !std::is_convertible_v<double, memory_size>);

TEST(memory_size_test, writes_sizes_for_people) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536 * mib), "1.50 GiB");
  EXPECT_EQ(format_bytes(mib - 1), "1.00 MiB");
}

TEST(place_test, reads_and_writes_names) {
  EXPECT_EQ(place::parse(" CUDA:1 "), (place{device_kind::cuda, 1}));
  EXPECT_EQ(to_string(place::parse("cuda")), "cuda:0");
  EXPECT_EQ(to_string(place::parse("cpu:0")), "cpu");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:x", "cuda:99999999999"})
    EXPECT_ERROR(place::parse(name), invalid_argument, "cpu or cuda") << name;
}

TEST(config_test, variables_lie_over_the_base) {
  const config read =
      read_with({"TROUPE_DEVICE=CUDA", "TROUPE_LIMIT=80%", "TROUPE_LIMIT_CUDA_1=1GiB",
                 "TROUPE_PINNED_LIMIT=8k", "TROUPE_RELEASE_THRESHOLD=3k", "TROUPE_SHORTCUT=Off",
                 "TROUPE_VIRTUAL_MEMORY=0", "TROUPE_CUDA_LIBRARY=/opt/Cuda.so",
                 "TROUPE_LOG_LEVEL=INFO", "TROUPE_MAX_BACKLOG= "});
  EXPECT_EQ(read.device, "cuda:0");
  EXPECT_EQ(read.limit.bytes_of(100), 80U);
  EXPECT_EQ(read.limits.at("cuda:1").bytes_of(0), 1024 * mib);
  EXPECT_EQ(read.pinned_limit.bytes_of(0), 8 * kib);
  EXPECT_EQ(read.release_threshold.bytes_of(0), 3 * kib);
  EXPECT_FALSE(read.shortcut || read.virtual_memory);
  EXPECT_EQ(read.cuda_library, "/opt/Cuda.so");
  EXPECT_EQ(read.log_level, log_level::info);
  EXPECT_EQ(read.max_backlog, 5U);
  EXPECT_FALSE(read_with({"TROUPE_CACHING=off"}).caching);
  EXPECT_EQ(read_with({"TROUPE_MAX_BACKLOG=9"}).max_backlog, 9U);
  EXPECT_EQ(read_with({"TROUPE_MAX_WAITERS=7"}).max_waiters, 7U);
  EXPECT_EQ(read_with({"TROUPE_MAX_STAGING=1k"}).max_staging.bytes_of(0), kib);
}

TEST(config_test, a_switch_is_not_a_folder_for_recordings) {
  EXPECT_EQ(read_with({"TROUPE_RECORDING=Off"}).recording, "");
  EXPECT_EQ(read_with({"TROUPE_RECORDING=./0"}).recording, "./0");
  EXPECT_ERROR(read_with({"TROUPE_RECORDING=1"}), invalid_argument, "is not a folder");
}

TEST(config_test, devices_are_listed_as_people_type_them) {
  for (const std::string list : {"cuda:1,cuda:3", "CUDA:1, 3", " cuda:1;cuda:3,\r\n", "cuda:1 3"})
    EXPECT_THAT(read_with({"TROUPE_DEVICES=" + list}).devices,
                ::testing::ElementsAre("cuda:1", "cuda:3"));
  EXPECT_ERROR(read_with({"TROUPE_DEVICES=1,3"}), invalid_argument, "cpu or cuda");
}

TEST(config_test, a_bad_value_names_its_variable) {
  for (const std::string name :
       {"TROUPE_DEVICE", "TROUPE_DEVICES", "TROUPE_LIMIT", "TROUPE_LIMIT_CPU",
        "TROUPE_PINNED_LIMIT", "TROUPE_RELEASE_THRESHOLD", "TROUPE_MAX_BACKLOG",
        "TROUPE_MAX_STAGING", "TROUPE_MAX_WAITERS", "TROUPE_SHORTCUT", "TROUPE_VIRTUAL_MEMORY",
        "TROUPE_LOG_LEVEL"})
    EXPECT_ERROR(read_with({name + "={banana}"}), invalid_argument, name + ": \"{banana}\"");
  EXPECT_ERROR(read_with({"TROUPE_LIMIT_TPU=1"}), invalid_argument, "TROUPE_LIMIT_TPU");
}

TEST(config_test, a_bad_field_is_named_when_the_runtime_starts) {
  EXPECT_ERROR(runtime({.device = "gpu"}), invalid_argument, "config::device");
  EXPECT_ERROR(runtime({.max_backlog = 0}), invalid_argument, "config::max_backlog");
  EXPECT_ERROR(runtime({.max_waiters = 0}), invalid_argument, "config::max_waiters");
  EXPECT_ERROR(runtime({.limits = {{"cuda", mib}, {"cuda:0", mib}}}), invalid_argument,
               "config::limits");
}

TEST(config_test, a_limit_that_holds_no_page_is_refused_with_the_spellings_that_work) {
  for (const std::string name : {"TROUPE_LIMIT=", "TROUPE_LIMIT_CUDA_1=", "TROUPE_PINNED_LIMIT="})
    for (const char* value : {"1.0", "1", "80", "4095", "2k"})
      EXPECT_ERROR(read_with({name + value}), invalid_argument, "80%, 512MiB") << name << value;
  for (const std::string nothing : {"0", "0%"})
    EXPECT_ERROR(read_with({"TROUPE_LIMIT=" + nothing}), invalid_argument, "less than one page");
  EXPECT_EQ(read_with({"TROUPE_LIMIT=4096"}).limit.bytes_of(0), 4096U);
  EXPECT_EQ(read_with({"TROUPE_PINNED_LIMIT=0"}).pinned_limit.bytes_of(mib), 0U);

  EXPECT_ERROR(runtime({.limit = 80}), invalid_argument, "config::limit: a limit of 80 B");
  EXPECT_ERROR(runtime({.limits = {{"cpu", 1}}}), invalid_argument, "config::limits: a limit");
  EXPECT_ERROR(runtime({.pinned_limit = 1}), invalid_argument, "config::pinned_limit: a limit");
}

TEST(config_test, an_unknown_name_is_warned_of_unless_it_is_for_troupes_own_scripts) {
  std::vector<std::string> lines;
  const config listening{.log_sink = [&](log_level level, std::string_view line) {
    EXPECT_EQ(level, log_level::warning);
    lines.emplace_back(line);
  }};
  read_with({"TROUPE_SIM_SEED=1", "TROUPE_TEST_SEED=1", "TROUPE_WERROR=ON", "TROUPE_LIMIT=",
             "TROUPE_TORCH_VERSION=2.11.0", "TROUPE_LIMIT_CPU=1G", "TROUPES=3", "HOME=/"},
            listening);
  read_with({"TROUPE_LIMT=1G", "TROUPE_LOG_LEVEL=error"}, listening);
  EXPECT_THAT(lines, ::testing::IsEmpty());

  read_with({"TROUPE_LIMT=1G", "troupe_limit=1G", "TROUPE_CACHE="}, listening);
  using ::testing::StartsWith;
  EXPECT_THAT(lines, ::testing::ElementsAre(StartsWith("TROUPE_LIMT is not a setting"),
                                            StartsWith("troupe_limit is not a setting"),
                                            StartsWith("TROUPE_CACHE is not a setting")));
}

} // namespace
} // namespace troupe::testing
