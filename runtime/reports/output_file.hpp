#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdio>
#include <string>
#include <string_view>

namespace troupe::detail {

/// A file that appears whole or not at all. Its calls throw `std::system_error`, naming the path.
class output_file {
public:
  explicit output_file(std::string path);
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file();

  void write(std::string_view bytes);

  template <class... Args>
  void print(fmt::format_string<Args...> pattern, Args&&... args) {
    fmt::memory_buffer text;
    fmt::format_to(fmt::appender{text}, pattern, std::forward<Args>(args)...);
    write({text.data(), text.size()});
  }

  /// Puts it in the place of any older file.
  void commit();

private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::string target_; // What a link leads to.
  std::string draft_;  // Empty for a pipe or a device, which is written in place.
  std::FILE* file_;
};

} // namespace troupe::detail
