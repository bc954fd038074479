#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace script {

/// Keeps a stream's thread inside a task, and so its later commands queued, until it is released.
class hold {
public:
  static constexpr const char* kind = "hold";

  explicit hold(std::string line) : line_(std::move(line)) {}

  void wait() const { released_.wait(false); }

  void release() {
    released_ = true;
    released_.notify_all();
  }

  [[nodiscard]] bool is_released() const { return released_; }

  /// Where the script made it.
  [[nodiscard]] const std::string& line() const { return line_; }

private:
  std::string line_;
  std::atomic<bool> released_ = false;
};

/// What the script has started and troupe has yet to finish. troupe does not say what a command is
/// waiting for, so this repeats its rule for accesses, to tell slow work from work behind a hold.
class backlog {
public:
  /// Whatever orders commands. Besides its buffers, a command writes its stream and its mark.
  enum class resource : std::uint64_t {};

  struct work {
    std::function<bool()> is_finished{};
    std::vector<resource> reads{};
    std::vector<resource> writes{};
    std::vector<resource> follows{}; ///< It waits for these as a write would, but holds none up.
    std::shared_ptr<hold> held_by{};
  };

  [[nodiscard]] resource make_resource() { return resource{++resources_}; }

  /// Work must be added in the order that it was submitted.
  void add(work started);

  /// Whether any of it will finish without the script's help.
  [[nodiscard]] bool is_moving();

  /// The lines of the holds that are in force.
  [[nodiscard]] std::vector<std::string> holds() const;

  void release_holds();

private:
  void forget_finished();

  std::vector<work> work_;
  std::size_t forget_at_ = 0; ///< The size at which that is next worth doing.
  std::uint64_t resources_ = 0;
};

} // namespace script
