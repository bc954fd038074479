#include "actors/mover/spill_file.hpp"

#include "actors/heap/extent.hpp"
#include "troupe/error.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <spdlog/fmt/fmt.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace troupe::detail {
namespace {

/// No two buffers share a block of the file system, so each can give all of its own back.
constexpr std::size_t disk_block = 4096;

bool is_on_disk(const char* folder) noexcept {
  struct statfs facts {};
  return folder != nullptr && statfs(folder, &facts) == 0 && facts.f_type != TMPFS_MAGIC &&
         facts.f_type != RAMFS_MAGIC && ::access(folder, W_OK) == 0;
}

std::string choose_folder() {
  const char* chosen = std::getenv("TMPDIR"); // NOLINT(concurrency-mt-unsafe): troupe sets none.
  for (const char* folder : {chosen, "/var/tmp", "/tmp"})
    if (is_on_disk(folder))
      return folder;
  throw error{errc::io_failed, "none of $TMPDIR, /var/tmp and /tmp is a folder on a disk that can "
                               "be written; name one as spill_directory"};
}

int open_unnamed(const std::string& folder) {
  int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor >= 0 || errno != EOPNOTSUPP)
    return descriptor;
  std::string name = folder + "/troupe-XXXXXX";
  if (descriptor = mkostemp(name.data(), O_CLOEXEC); descriptor >= 0)
    unlink(name.c_str());
  return descriptor;
}

} // namespace

std::vector<interval> spill_file::allocate(std::size_t bytes) {
  if (!file_)
    create();
  std::vector<interval> runs;
  for (std::size_t left = round_up(bytes, disk_block), from = 0; left != 0;) {
    const interval hole = free_.first_in({from, SIZE_MAX});
    left -=
        runs.emplace_back(interval{hole.begin, hole.begin + std::min(left, hole.size())}).size();
    from = hole.end;
  }
  for (const interval run : runs)
    free_.remove(run);
  return runs;
}

// Where there can be no holes, the space is only reused.
void spill_file::free(const std::vector<interval>& runs) {
  for (const interval run : runs) {
    (void)fallocate(contents().descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                    static_cast<off_t>(run.begin), static_cast<off_t>(run.size()));
    free_.add(run);
  }
}

void spill_file::create() {
  const std::string folder = folder_.empty() ? choose_folder() : folder_;
  std::string title = fmt::format("the spill file in \"{}\"", folder);
  const int descriptor = open_unnamed(folder);
  if (descriptor < 0)
    file{descriptor, std::move(title)}.fail("make");
  else
    file_.emplace(descriptor, std::move(title));
}

} // namespace troupe::detail
