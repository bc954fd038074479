#include "devices/cpu/cgroup.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace troupe::detail {
namespace {

namespace fs = std::filesystem;

/// One version of cgroups.
struct hierarchy {
  const char* file_system;
  const char* controller; ///< Empty in version 2, which has one hierarchy for all.
  const char* usual_folder;
  const char* limit_file;
};

/// A folder that shows one group and those below it.
struct cgroup_mount {
  fs::path group;
  fs::path folder;
};

bool lists(const std::string& names, const std::string& name) {
  return (',' + names + ',').find(',' + name + ',') != std::string::npos;
}

/// Each line is "number:controllers:group".
fs::path own_group(const fs::path& root, const hierarchy& kind) {
  std::ifstream lines{root / "proc/self/cgroup"};
  for (std::string number, controllers, group; std::getline(lines, number, ':') &&
                                               std::getline(lines, controllers, ':') &&
                                               std::getline(lines, group);)
    if (lists(controllers, kind.controller))
      return group;
  return "/";
}

/// Each line is "id parent device group folder ... - type source options".
std::vector<cgroup_mount> mounts_of(const fs::path& root, const hierarchy& kind) {
  std::vector<cgroup_mount> found;
  std::ifstream lines{root / "proc/self/mountinfo"};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields{line};
    std::string skipped, group, folder, type, options;
    fields >> skipped >> skipped >> skipped >> group >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type == kind.file_system && (*kind.controller == 0 || lists(options, kind.controller)))
      found.push_back({group, folder});
  }
  if (found.empty())
    found.push_back({"/", kind.usual_folder});
  return found;
}

/// A file that is missing, or says "max", sets no limit.
std::size_t limit_in(const fs::path& file) {
  std::size_t bytes = 0;
  return std::ifstream{file} >> bytes ? bytes : SIZE_MAX;
}

} // namespace

std::size_t cgroup_memory_limit(const fs::path& root) {
  std::size_t least = SIZE_MAX;
  for (const hierarchy& kind :
       {hierarchy{"cgroup2", "", "/sys/fs/cgroup", "memory.max"},
        hierarchy{"cgroup", "memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"}}) {
    const fs::path own = own_group(root, kind);
    for (const cgroup_mount& mount : mounts_of(root, kind)) {
      fs::path folder = root / mount.folder.relative_path();
      least = std::min(least, limit_in(folder / kind.limit_file));
      for (const fs::path& step : own.lexically_relative(mount.group)) {
        if (step == "..")
          break; // The mount does not reach the process's group.
        folder /= step;
        least = std::min(least, limit_in(folder / kind.limit_file));
      }
    }
  }
  return least;
}

} // namespace troupe::detail
