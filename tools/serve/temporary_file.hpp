#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

namespace serve {

/// A new file in TMPDIR. It has no name there, so it ends with the process however that ends.
class temporary_file {
public:
  temporary_file() {
    std::string name = std::filesystem::temp_directory_path() / "troupe-serve-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0)
      throw std::system_error{errno, std::generic_category(),
                              "set TMPDIR to a folder with room for the model: cannot make " +
                                  name};
    unlink(name.c_str());
  }

  temporary_file(temporary_file&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  temporary_file& operator=(temporary_file&&) = delete;

  ~temporary_file() {
    if (descriptor_ >= 0)
      close(descriptor_);
  }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Good in this process, and in a child that has the same descriptor.
  [[nodiscard]] std::filesystem::path path() const {
    return "/proc/self/fd/" + std::to_string(descriptor_);
  }

  [[nodiscard]] std::size_t size() const { return std::filesystem::file_size(path()); }

private:
  int descriptor_ = -1;
};

} // namespace serve
