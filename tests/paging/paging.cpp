#include "tests/paging/paging.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

namespace troupe::testing {

namespace fs = std::filesystem;

bytes pattern(unsigned seed, std::size_t count) {
  constexpr std::size_t period = 1021;
  bytes made(count);
  std::minstd_rand random{seed + 1};
  std::generate_n(made.begin(), std::min(period, count), [&] { return random() >> 8U; });
  for (std::size_t done = period; done < count; done *= 2)
    std::memcpy(made.data() + done, made.data(), std::min(done, count - done));
  return made;
}

::testing::AssertionResult eventually(const std::function<bool()>& condition) {
  const auto give_up = std::chrono::steady_clock::now() + 20s;
  for (; !condition(); std::this_thread::yield())
    if (std::chrono::steady_clock::now() > give_up)
      return ::testing::AssertionFailure() << "it never came true";
  return ::testing::AssertionSuccess();
}

std::vector<fs::path> unlinked_files() {
  std::vector<fs::path> found;
  for (const fs::directory_entry& link : fs::directory_iterator{"/proc/self/fd"}) {
    struct stat facts {};
    if (stat(link.path().c_str(), &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_nlink == 0)
      found.push_back(link);
  }
  return found;
}

busy::busy(const stream& on, const access& declared) {
  const gate begun;
  const mark done = on.submit(
      [begun, until = gate_](task& t) {
        begun.open();
        launch_wait(t, until);
      },
      std::span{&declared, 1});
  EXPECT_TRUE(eventually([&] { return begun.is_open() || done.finished(); }) && begun.is_open());
}

paging::paging() {
  std::string name = fs::temp_directory_path() / "troupe-paging-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error{errno, std::generic_category(), name};
  folder = fs::canonical(name);
}

paging::~paging() {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

void paging::start(std::size_t units, config settings) {
  stop();
  file_calls::watch(folder);
  settings.limit = limit_bytes_ = units * unit;
  if (settings.hold_back_time == config{}.hold_back_time)
    settings.hold_back_time = 1h;
  if (settings.spill_directory.empty())
    settings.spill_directory = folder;
  std::tie(settings.device, settings.shortcut) = GetParam();
  dev = rt.emplace(std::move(settings)).device();
  for (stream* each : {&s1, &s2, &s3})
    *each = dev.make_stream();
}

void paging::stop() {
  if (dev && dev.health() == device_health::serving) {
    EXPECT_LE(dev.stats().peak_reserved_bytes, limit_bytes_);
    paging_stats left;
    EXPECT_TRUE(eventually([&] {
      left = dev.stats().paging;
      return left.bytes + left.mapped_bytes + left.host_bytes + left.spilled_bytes == 0;
    })) << left.bytes
        << " in regions, " << left.mapped_bytes << " mapped, " << left.host_bytes
        << " on the host, " << left.spilled_bytes << " on disk";
  }
  s1 = s2 = s3 = {};
  dev = {};
  rt.reset();
}

void paging::settle() const {
  dev.sync().get();
  dev.drain().get();
}

void paging::flush() const {
  const region empty = dev.make_region("flush");
  for (int turn = 0; turn < 8; ++turn) {
    EXPECT_EQ(empty.evict().get(), 0U);
    EXPECT_FALSE(s1.try_allocate(SIZE_MAX));
  }
}

std::string paging::file_of(const bytes& contents) {
  const fs::path path = folder / ("weights-" + std::to_string(++files_made_));
  std::ofstream{path}.write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
  fs::last_write_time(path, fs::last_write_time(path) - 1h);
  return path;
}

model paging::changed(std::string_view name, unsigned seed, region_options options) const {
  model made{dev.make_region(name, options), {}};
  made.data = made.all.allocate(unit);
  s1.upload(made.data, pattern(seed)).sync().get();
  return made;
}

model paging::on_file(std::string_view name, unsigned seed, region_options options) {
  model made{dev.make_region(name, options), {}};
  made.data = made.all.load(file_of(pattern(seed)));
  return made;
}

::testing::AssertionResult paging::has_pattern(const buffer& data, unsigned seed) const {
  const bytes seen = contents(s1, data);
  const bytes expected = pattern(seed, data.size());
  if (seen == expected)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "it differs from byte " << std::ranges::mismatch(seen, expected).in1 - seen.begin();
}

} // namespace troupe::testing
