#pragma once

#include "actors/mover/file.hpp"

#include <sys/stat.h>

#include <cstdint>
#include <tuple>

namespace troupe::detail {

/// One version of a file that buffers are loaded from. It stays open, so its name may go. Any
/// thread may call it.
class source_file {
public:
  /// The file system, the file in it, its size, and the time at which it was last written.
  using version = std::tuple<dev_t, ino_t, off_t, std::int64_t>;

  /// Throws `invalid_argument` if it cannot be opened, or is no regular file.
  explicit source_file(const std::string& path);

  [[nodiscard]] const version& opened_as() const noexcept { return opened_as_; }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(std::get<2>(opened_as_));
  }

  /// Throws `contents_lost` if the file is no longer that version, and otherwise `io_failed`.
  void read(std::size_t offset, std::span<std::byte> to) const;

private:
  file file_;
  version opened_as_;
};

} // namespace troupe::detail
