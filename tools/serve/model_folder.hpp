#pragma once

#include "tools/serve/served_model.hpp"

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace serve {

/// A folder laid out as Triton's model repository: NAME/VERSION/model.onnx. It is read afresh at
/// each call, and what cannot be read counts as absent.
class model_folder {
public:
  /// Throws `std::invalid_argument` if it cannot be listed.
  explicit model_folder(std::filesystem::path root);

  /// Those that have a version, sorted.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Ascending. `name` may be any text: one that is not a model's name has none.
  [[nodiscard]] std::vector<std::uint64_t> versions(std::string_view name) const;

  /// @pre `versions` has listed it.
  [[nodiscard]] std::filesystem::path file_of(const model_id& id) const;

  /// Whether Triton would read settings for it, which this server does not.
  [[nodiscard]] bool has_config(std::string_view name) const;

private:
  std::filesystem::path root_;
};

/// A decimal number with no sign or leading zero, as a version's folder has.
std::optional<std::uint64_t> parse_version(std::string_view text);

/// Differs once a file has been written or replaced.
struct file_stamp {
  static file_stamp of(const std::filesystem::path& file);

  friend bool operator==(const file_stamp&, const file_stamp&) = default;

  std::uintmax_t bytes = 0;
  std::filesystem::file_time_type written{};
};

} // namespace serve
