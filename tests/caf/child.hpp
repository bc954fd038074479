#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <ctime>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace troupe::testing {

/// A program that runs beside the test, and never outlives it. Its two outputs are read as one.
class child {
public:
  explicit child(std::vector<std::string> command) {
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t index = 0; index < command.size(); ++index)
      arguments[index] = command[index].data();
    std::array<int, 2> ends{};
    pid_ = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (pid_ < 0)
      throw std::system_error{errno, std::generic_category(), "cannot start " + command[0]};
    if (pid_ == 0) {
      fcntl(ends[1], F_SETPIPE_SZ, 1); // One page, so that a test can hold it up by not reading.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      execv(arguments[0], arguments.data());
      _exit(127);
    }
    close(ends[1]);
    output_ = ends[0];
  }

  child(const child&) = delete;
  child& operator=(const child&) = delete;

  ~child() {
    if (pid_ != 0) {
      signal(SIGKILL);
      waitpid(pid_, nullptr, 0);
    }
    close(output_);
  }

  void signal(int number) const { kill(pid_, number); }

  [[nodiscard]] std::chrono::nanoseconds processor_time() const {
    clockid_t clock{};
    timespec used{};
    if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &used) != 0)
      throw std::runtime_error{"cannot read a child's processor time"};
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
  }

  /// Empty at the end.
  [[nodiscard]] std::string read_line() const {
    std::string line;
    for (char next = 0; !line.ends_with('\n') && ::read(output_, &next, 1) == 1;)
      line += next;
    return line;
  }

  /// Waits for it to end. Gives the rest of its output, and then "exit" and its status.
  std::string finish() {
    std::string rest;
    for (std::string line = read_line(); !line.empty(); line = read_line())
      rest += line;
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return rest + "exit " +
           std::to_string(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  }

private:
  pid_t pid_ = 0;
  int output_ = -1;
};

} // namespace troupe::testing
