#pragma once

// Shared by the library's reports and the tools. It is not part of the API, and is not exported.

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace troupe::detail {

/// A file that appears whole or not at all: the bytes go to a temporary file beside it, which
/// `commit` renames. A link to a file is followed, and a pipe or a device is written in place.
/// Calls throw `std::system_error`, naming the path. One thread uses it at a time.
class output_file {
public:
  explicit output_file(std::string path) : path_(std::move(path)) {
    std::error_code absent;
    const std::filesystem::file_status older = std::filesystem::status(path_, absent);
    target_ = is_regular_file(older) ? std::filesystem::canonical(path_).string() : path_;
    if (!path_.empty() && (is_regular_file(older) || !exists(older)))
      temporary_ = temporary_beside(target_);
    file_ = temporary_.empty() ? std::fopen(target_.c_str(), "wbe")
                               : std::fopen(temporary_.c_str(), "wbxe");
    if (file_ == nullptr)
      fail();
  }

  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;

  /// Removes what was written and not committed.
  ~output_file() {
    if (file_ != nullptr)
      std::fclose(file_);
    if (!temporary_.empty())
      std::remove(temporary_.c_str());
  }

  /// Takes the permissions of the file that it will replace, where it can, instead of the default.
  void keep_permissions() const {
    std::error_code ignored;
    const std::filesystem::file_status older = std::filesystem::status(target_, ignored);
    if (!temporary_.empty() && exists(older))
      std::filesystem::permissions(temporary_, older.permissions(), ignored);
  }

  /// @pre It is not closed.
  void write(std::string_view bytes) {
    if (fwrite_unlocked(bytes.data(), 1, bytes.size(), file_) != bytes.size())
      fail();
  }

  /// Ends the writing, so that a full disk shows before any of several files is committed.
  void close() {
    if (file_ != nullptr && std::fclose(std::exchange(file_, nullptr)) != 0)
      fail();
  }

  /// Closes it, and puts it in the place of any older file. @pre No call has failed.
  void commit() {
    close();
    if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0)
      fail();
    temporary_.clear();
  }

private:
  /// The name is not made from the target's, which may be as long as a name can be.
  static std::string temporary_beside(const std::string& target) {
    std::array<char, 32> name{};
    std::snprintf(name.data(), name.size(), ".troupe-%08x.part", std::random_device{}());
    return target.substr(0, target.rfind('/') + 1).append(name.data());
  }

  [[noreturn]] void fail() const {
    const int cause = errno;
    throw std::system_error{cause, std::generic_category(), "cannot write \"" + path_ + '"'};
  }

  std::string path_;
  std::string target_;    // What a link leads to.
  std::string temporary_; // Empty for a pipe or a device, and once committed.
  std::FILE* file_ = nullptr;
};

} // namespace troupe::detail
