#include "tests/tools/process.hpp"

#include <nlohmann/json.hpp>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace programs {
namespace {

void check(int code, const char* call) {
  if (code != 0)
    throw std::system_error{code, std::generic_category(), call};
}

/// A nameless file. Unlike a pipe it never fills, so nobody has to read while the program runs.
class scratch_file {
public:
  explicit scratch_file(std::string_view text = {}) : file_(std::tmpfile()) {
    check(file_ == nullptr ? errno : 0, "tmpfile");
    if (!text.empty())
      check(std::fwrite(text.data(), text.size(), 1, file_) == 1 ? 0 : errno, "fwrite");
    std::rewind(file_);
  }

  scratch_file(const scratch_file&) = delete;
  scratch_file& operator=(const scratch_file&) = delete;
  ~scratch_file() { std::fclose(file_); }

  [[nodiscard]] int descriptor() const { return fileno(file_); }

  [[nodiscard]] std::string contents() const {
    std::rewind(file_);
    std::string text;
    for (int c = 0; (c = std::fgetc(file_)) != EOF;)
      text += static_cast<char>(c);
    return text;
  }

private:
  std::FILE* file_;
};

std::vector<std::string> entries_with_inherited(environment variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (!name.starts_with("TROUPE_") || name == "TROUPE_SHORTCUT" || name == "TROUPE_SIM_SEED")
      variables.try_emplace(name, text.substr(text.find('=') + 1));
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables)
    entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i)
    pointers[i] = strings[i].data();
  return pointers;
}

template <class T>
T member(const std::string& json, const std::string& key) {
  return nlohmann::json::parse(json).at(key).get<T>();
}

} // namespace

bool outcome::flag(const std::string& key) const {
  return member<bool>(out, key);
}

std::uint64_t outcome::count(const std::string& key) const {
  return member<std::uint64_t>(out, key);
}

double outcome::number(const std::string& key) const {
  return member<double>(out, key);
}

std::string outcome::text(const std::string& key) const {
  return member<std::string>(out, key);
}

outcome run(std::vector<std::string> command, environment variables, std::string_view input) {
  const scratch_file in{input};
  const scratch_file out;
  const scratch_file err;
  std::vector<std::string> entries = entries_with_inherited(std::move(variables));

  posix_spawn_file_actions_t redirections;
  check(posix_spawn_file_actions_init(&redirections), "posix_spawn_file_actions_init");
  posix_spawn_file_actions_adddup2(&redirections, in.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&redirections, out.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&redirections, err.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int spawned = posix_spawn(&child, command.front().c_str(), &redirections, nullptr,
                                  null_terminated(command).data(), null_terminated(entries).data());
  posix_spawn_file_actions_destroy(&redirections);
  check(spawned, "posix_spawn");

  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    check(errno == EINTR ? 0 : errno, "waitpid");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out.contents(),
          err.contents()};
}

environment with_standins(environment variables) {
  variables.try_emplace("LD_LIBRARY_PATH", STANDINS_DIRECTORY);
  return variables;
}

} // namespace programs
