#pragma once

#include "actors/mover/file.hpp"
#include "base/interval_set.hpp"

#include <optional>
#include <vector>

namespace troupe::detail {

/// The file that a device saves buffers in. It has no name, only its owner could read it, and it
/// ends with the process. It is made at the first save.
///
/// The mover that saves calls it. Any thread may read what that one has told it of.
class spill_file {
public:
  /// If `folder` is empty, it chooses one that is on a disk.
  explicit spill_file(std::string folder) : folder_(std::move(folder)) { free_.add({0, SIZE_MAX}); }

  /// Takes the lowest free offsets. Throws `io_failed` if the file cannot be made.
  [[nodiscard]] std::vector<interval> allocate(std::size_t bytes);

  /// Gives the disk its space back too.
  void free(const std::vector<interval>& runs);

  /// @pre `allocate` has returned.
  [[nodiscard]] const file& contents() const noexcept { return *file_; }

private:
  void create();

  const std::string folder_;
  std::optional<file> file_;
  interval_set free_;
};

} // namespace troupe::detail
