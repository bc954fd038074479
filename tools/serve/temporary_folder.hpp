#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace serve {

/// A new folder in TMPDIR, which is deleted with all that it holds.
class temporary_folder {
public:
  temporary_folder() {
    std::string name = std::filesystem::temp_directory_path() / "troupe-serve-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      throw std::system_error{errno, std::generic_category(),
                              "set TMPDIR to a folder with room for the model: cannot make " +
                                  name};
    path_ = name;
  }

  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;

  ~temporary_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
  std::filesystem::path path_;
};

} // namespace serve
