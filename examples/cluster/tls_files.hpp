#pragma once

#include "examples/cluster/options.hpp"

#include <string>

namespace cluster {

/// A copy of a file in this process's memory, under a path of its own.
class file_copy {
public:
  explicit file_copy(const std::string& original);
  file_copy(const file_copy&) = delete;
  file_copy& operator=(const file_copy&) = delete;
  ~file_copy();

  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

private:
  int descriptor_;
};

/// CAF reads these again for each connection, and a bad one ends the process. So it is given copies
/// that have been checked, which a renewal cannot change under it.
struct tls_files {
  /// Throws, naming the file that will not do.
  explicit tls_files(const network_options& options);

  file_copy certificate;
  file_copy key;
  file_copy authority;
};

} // namespace cluster
