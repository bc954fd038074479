#include "devices/cpu/cgroup.hpp"
#include "tests/support/expect.hpp"
#include "troupe/troupe.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <fstream>

namespace troupe::testing {
namespace {

/// A folder that stands for the root of the file system.
class cgroups : public ::testing::Test {
protected:
  ~cgroups() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream{root_ / name} << text << '\n';
  }

  [[nodiscard]] std::size_t limit() const { return detail::cgroup_memory_limit(root_); }

private:
  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("troupe-cgroups-" + std::to_string(getpid()));
};

TEST_F(cgroups, the_limit_is_the_least_on_the_way_to_the_processs_group) {
  EXPECT_EQ(limit(), SIZE_MAX);
  write("proc/self/cgroup", "0::/work.slice/a:b.service");
  write("proc/self/mountinfo", "35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw");
  write("sys/fs/cgroup/other.slice/memory.max", "1");
  write("sys/fs/cgroup/work.slice/memory.max", "max");
  write("sys/fs/cgroup/work.slice/a:b.service/memory.max", "3000");
  EXPECT_EQ(limit(), 3000U);
  write("sys/fs/cgroup/work.slice/memory.max", "2000");
  EXPECT_EQ(limit(), 2000U);
}

TEST_F(cgroups, a_container_may_see_only_its_own_part_of_a_version_1_hierarchy) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/box/small\n4:blkio,memory:/box/job\n0::/");
  write("proc/self/mountinfo", "7 1 0:5 /box /groups/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
                               "8 1 0:6 /box /groups/mem ro - cgroup cgroup rw,blkio,memory");
  write("groups/mem/small/memory.limit_in_bytes", "1");
  write("groups/mem/memory.limit_in_bytes", "5000");
  EXPECT_EQ(limit(), 5000U);
  write("groups/mem/job/memory.limit_in_bytes", "4000");
  EXPECT_EQ(limit(), 4000U);
}

TEST_F(cgroups, without_proc_the_usual_folder_has_the_limit) {
  write("sys/fs/cgroup/memory.max", "7000");
  EXPECT_EQ(limit(), 7000U);
}

std::size_t mappings_within(const void* begin, const void* end) {
  std::size_t count = 0;
  std::ifstream lines{"/proc/self/maps"};
  for (std::string line; std::getline(lines, line);) {
    const std::uintptr_t start = std::stoull(line, nullptr, 16);
    if (start >= std::bit_cast<std::uintptr_t>(begin) && start < std::bit_cast<std::uintptr_t>(end))
      ++count;
  }
  return count;
}

TEST(cpu_heap, trimming_frees_the_pages_of_each_hole_and_takes_no_mapping_for_it) {
  constexpr std::size_t page = 2 * mib;
  const runtime rt{{.limit = 256 * page}};
  const device cpu = rt.device("cpu");
  std::vector<buffer> pages(128);
  for (buffer& each : pages)
    each = cpu.allocate(page);
  const auto [lowest, highest] = std::ranges::minmax_element(
      pages, {}, [](const buffer& each) -> const void* { return each.data(); });
  const void* begin = lowest->data();
  const void* end = highest->data();
  void* hole = std::memset(pages[1].data(), 1, page);
  const std::size_t before = mappings_within(begin, end);

  for (std::size_t index = 1; index < pages.size(); index += 2)
    pages[index] = {};
  EXPECT_EQ(cpu.trim().get(), 64 * page);
  EXPECT_EQ(cpu.stats().reserved_bytes, 64 * page);
  EXPECT_LE(mappings_within(begin, end), before);
  unsigned char resident = 1;
  ASSERT_EQ(mincore(hole, 1, &resident), 0);
  EXPECT_EQ(resident & 1, 0);
}

} // namespace
} // namespace troupe::testing
