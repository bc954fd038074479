#pragma once

#include <cstddef>
#include <filesystem>

namespace troupe::detail {

/// The least memory limit of this process's control group and those above it, in either version of
/// cgroups. `SIZE_MAX` if there is none. `root` is the folder that holds `proc` and `sys`.
std::size_t cgroup_memory_limit(const std::filesystem::path& root = "/");

} // namespace troupe::detail
