#include "tools/output/output.hpp"

#include "tools/output/failure.hpp"

#include <spdlog/fmt/fmt.h>

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <random>
#include <utility>

namespace tools {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const std::string& name, exit_code code, int cause = errno) {
  throw failure{code, 0,
                fmt::format("cannot write '{}': {}", name, std::generic_category().message(cause))};
}

} // namespace

output::output(std::string name) : name_(std::move(name)), path_(name_) {
  std::error_code problem;
  standard_ =
      name_ == "-" || name_ == "/dev/stdout" || fs::equivalent(path_, "/dev/stdout", problem);
  if (standard_) {
    path_ = "/dev/stdout";
    return;
  }
  const fs::file_status status = fs::status(path_, problem);
  if (fs::is_directory(status) || !path_.has_filename())
    cannot_write(name_, exit_code::bad_input, name_.empty() ? ENOENT : EISDIR);
  if (fs::exists(status) && access(path_.c_str(), W_OK) != 0)
    cannot_write(name_, exit_code::bad_input);
  direct_ = fs::is_other(status);
  if (direct_)
    return;
  path_ = fs::weakly_canonical(fs::absolute(path_), problem);
  if (problem)
    cannot_write(name_, exit_code::bad_input, problem.value());
  if (access((path_.parent_path() / ".").c_str(), W_OK) != 0)
    cannot_write(name_, exit_code::bad_input);
}

output::~output() {
  if (!draft_.empty())
    std::remove(draft_.c_str());
}

bool output::clashes_with(const fs::path& other) const {
  std::error_code missing;
  return path_ == other || fs::equivalent(path_, other, missing);
}

void output::write(std::string_view text) {
  std::FILE* file = stdout;
  if (direct_) {
    file = std::fopen(path_.c_str(), "w");
  } else if (!standard_) {
    draft_ = path_.parent_path() / fmt::format(".troupe-{:08x}", std::random_device{}());
    file = std::fopen(draft_.c_str(), "wx");
    if (std::error_code missing; file != nullptr && fs::exists(path_, missing))
      fs::permissions(draft_, fs::status(path_).permissions(), missing);
  }
  if (file == nullptr)
    cannot_write(name_, exit_code::fault);

  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  const bool flushed = (standard_ ? std::fflush(file) : std::fclose(file)) == 0;
  if (!written || !flushed)
    cannot_write(name_, exit_code::fault);
}

void output::commit() {
  if (!draft_.empty() && std::rename(draft_.c_str(), path_.c_str()) != 0)
    cannot_write(name_, exit_code::fault);
  draft_.clear();
}

std::optional<output> output_for(const std::optional<std::string>& name, const std::string& input) {
  if (!name)
    return std::nullopt;
  if (output{*name}.clashes_with(input == "-" ? "/dev/stdin" : input))
    reject(0, fmt::format("'{}' is the input; write to another file", *name));
  return std::optional<output>{std::in_place, *name};
}

void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

} // namespace tools
