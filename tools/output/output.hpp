#pragma once

#include "troupe/detail/output_file.hpp"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tools {

/// An output that the command line names. A file is replaced whole or not at all. Pipes, devices
/// and "-", which is standard output, take the text as it comes. Each member throws `failure`.
class output {
public:
  /// Checks that `name` can be written, and touches nothing.
  explicit output(std::string name);

  /// Whether writing this would overwrite the file at `other`, or write to the same place.
  [[nodiscard]] bool clashes_with(const std::filesystem::path& other) const;

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] bool is_standard_output() const noexcept { return standard_; }

  /// Writes all of the text, beside the file.
  void write(std::string_view text);

  /// Puts it in the file's place.
  void commit();

private:
  std::string name_;
  std::filesystem::path path_; ///< With links followed.
  std::optional<troupe::detail::output_file> file_;
  bool standard_ = false;
};

/// The output with this name, if there is one. Refuses the file `input`, where "-" is standard
/// input.
[[nodiscard]] std::optional<output> output_for(const std::optional<std::string>& name,
                                               const std::string& input);

/// Makes a write to a closed pipe or past a size limit return, so that no temporary file stays.
void survive_failed_writes();

} // namespace tools
