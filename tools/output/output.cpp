#include "tools/output/output.hpp"

#include "tools/output/failure.hpp"

#include <spdlog/fmt/fmt.h>

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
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
  if (fs::is_other(status))
    return;
  path_ = fs::weakly_canonical(fs::absolute(path_), problem);
  if (problem)
    cannot_write(name_, exit_code::bad_input, problem.value());
  if (access((path_.parent_path() / ".").c_str(), W_OK) != 0)
    cannot_write(name_, exit_code::bad_input);
}

bool output::clashes_with(const fs::path& other) const {
  std::error_code missing;
  return path_ == other || fs::equivalent(path_, other, missing);
}

void output::write(std::string_view text) try {
  if (!standard_) {
    file_.emplace(path_);
    file_->keep_permissions();
    file_->write(text);
    file_->close();
  } else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
             std::fflush(stdout) != 0) {
    cannot_write(name_, exit_code::fault);
  }
} catch (const std::system_error& why) {
  cannot_write(name_, exit_code::fault, why.code().value());
}

void output::commit() try {
  if (file_)
    file_->commit();
} catch (const std::system_error& why) {
  cannot_write(name_, exit_code::fault, why.code().value());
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
