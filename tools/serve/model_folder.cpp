#include "tools/serve/model_folder.hpp"

#include "tools/serve/json.hpp"
#include "tools/serve/limits.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>

namespace serve {
namespace {

namespace fs = std::filesystem;

bool is_utf8(std::string_view text) {
  const json value = text;
  return value.dump(-1, ' ', false, json::error_handler_t::ignore) ==
         value.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// Such a name is one entry of a folder, and is neither the folder itself nor its parent.
bool is_model_name(std::string_view name) {
  const auto is_refused = [](unsigned char each) { return each < ' ' || each == '/'; };
  return !name.empty() && name.size() <= limits::name_bytes && name.front() != '.' &&
         std::ranges::none_of(name, is_refused) && is_utf8(name);
}

std::vector<std::string> entries_of(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code failed;
  for (fs::directory_iterator each{folder, failed}, end; each != end; each.increment(failed))
    names.push_back(each->path().filename());
  return names;
}

} // namespace

model_folder::model_folder(fs::path root) : root_(std::move(root)) {
  std::error_code failed;
  const fs::directory_iterator listing{root_, failed};
  if (failed)
    throw std::invalid_argument{"--models: cannot list " + root_.string() + ": " +
                                failed.message()};
}

std::vector<std::string> model_folder::names() const {
  std::vector<std::string> found = entries_of(root_);
  std::erase_if(found, [&](const std::string& name) { return versions(name).empty(); });
  std::ranges::sort(found);
  return found;
}

std::vector<std::uint64_t> model_folder::versions(std::string_view name) const {
  std::vector<std::uint64_t> found;
  if (!is_model_name(name))
    return found;
  std::error_code ignored;
  for (const std::string& entry : entries_of(root_ / name))
    if (const auto version = parse_version(entry);
        version && fs::is_regular_file(file_of({std::string{name}, *version}), ignored))
      found.push_back(*version);
  std::ranges::sort(found);
  return found;
}

fs::path model_folder::file_of(const model_id& id) const {
  return root_ / id.name / std::to_string(id.version) / "model.onnx";
}

file_stamps model_folder::stamps_of(const model_id& id) const {
  file_stamps found;
  std::error_code failed;
  for (fs::recursive_directory_iterator each{file_of(id).parent_path(), failed}, end; each != end;
       each.increment(failed))
    if (struct stat file{}; stat(each->path().c_str(), &file) == 0 && S_ISREG(file.st_mode))
      found[each->path()] = {static_cast<std::int64_t>(file.st_ino), file.st_size,
                             file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  return found;
}

bool model_folder::has_config(std::string_view name) const {
  std::error_code ignored;
  return is_model_name(name) && fs::exists(root_ / name / "config.pbtxt", ignored);
}

std::optional<std::uint64_t> parse_version(std::string_view text) {
  std::uint64_t version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  return text == std::to_string(version) ? std::optional{version} : std::nullopt;
}

} // namespace serve
