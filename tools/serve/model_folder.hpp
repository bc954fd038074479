#pragma once

#include "tools/serve/served_model.hpp"

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace serve {

/// Each file's inode, size and time of last change, by path. The time of last writing would not do:
/// archives and container images set it, and a model that is trained again keeps its size.
using file_stamps = std::map<std::filesystem::path, std::array<std::int64_t, 4>>;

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

  /// These differ once its file, or external data beside it, has been written or replaced.
  [[nodiscard]] file_stamps stamps_of(const model_id& id) const;

  /// Whether Triton would read settings for it, which this server does not.
  [[nodiscard]] bool has_config(std::string_view name) const;

private:
  std::filesystem::path root_;
};

/// A decimal number with no sign or leading zero, as a version's folder has.
std::optional<std::uint64_t> parse_version(std::string_view text);

} // namespace serve
