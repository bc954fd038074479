#include "runtime/reports/output_file.hpp"

#include "actors/sync/this_thread.hpp"

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

namespace troupe::detail {

namespace fs = std::filesystem;

output_file::output_file(std::string path) : path_(std::move(path)) {
  std::error_code absent;
  const fs::file_status older = fs::status(path_, absent);
  target_ = is_regular_file(older) ? fs::canonical(path_).string() : path_;
  if (!path_.empty() && (is_regular_file(older) || !exists(older)))
    draft_ = fmt::format("{}.{}.part", target_, this_thread_id());
  file_ = std::fopen((draft_.empty() ? target_ : draft_).c_str(), "wbe");
  if (file_ == nullptr)
    fail();
}

output_file::~output_file() {
  if (file_ != nullptr)
    std::fclose(file_);
  if (!draft_.empty())
    std::remove(draft_.c_str());
}

void output_file::write(std::string_view bytes) {
  if (fwrite_unlocked(bytes.data(), 1, bytes.size(), file_) != bytes.size())
    fail();
}

void output_file::commit() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0 ||
      (!draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0))
    fail();
  draft_.clear();
}

void output_file::fail() const {
  const int cause = errno;
  throw std::system_error{cause, std::generic_category(), "cannot write \"" + path_ + '"'};
}

} // namespace troupe::detail
