#pragma once

// A client's commands in the order submitted, to be run one at a time on shadows afterwards.
// Whether a discarded buffer is lost depends on timing, so the shadows need to be told how each
// command really ended. They say whether it could have, and what it must have seen.

#include "troupe/access.hpp"
#include "troupe/error.hpp"

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace troupe::model::paging {

/// Commands touch only a few of these in each buffer, and at least one in each page.
using cell = std::array<std::uint8_t, 8>;

/// A byte that is not zero, and whose top two bits say which owner wrote it.
inline std::uint8_t byte_of(std::size_t owner, std::size_t choice) {
  return static_cast<std::uint8_t>(owner * 64 + 1 + choice % 63);
}

/// What a buffer would hold if every command ran alone.
struct shadow {
  std::size_t slot = 0;
  std::size_t owner = 0;
  std::vector<std::optional<cell>> cells{}; ///< Empty where it may hold anything of its owner's.
  bool discards = false;
  bool too_large = false; ///< Whether it could never be resident.
  bool changed = false;
  bool failed = false;
};

/// One command's work on one buffer. It looks first, and writes afterwards.
struct touch {
  struct look {
    std::size_t at;
    const cell* seen; ///< Where the command puts what it finds.
  };

  std::shared_ptr<shadow> target;
  access_mode mode = access_mode::read;
  std::vector<look> looks{};
  std::vector<std::size_t> writes{};
  std::uint8_t value = 0;
  std::shared_ptr<shadow> source{}; ///< If set, `source_cell` is written rather than `value`.
  std::size_t source_cell = 0;
};

struct command {
  std::string name{};
  std::vector<touch> touches{};
  bool declared = true; ///< If not, it neither gets failures nor needs paging.
  bool throws = false;
  std::optional<errc> skipped_with{};
  std::vector<errc> excused{}; ///< What else it may be refused with.

  /// Waits for it, and gives its error if it failed.
  std::function<std::optional<error>()> outcome{};
};

class history {
public:
  void add(command next);

  /// A change to the shadows, or a check of them, that is no command.
  void add(std::function<void()> change) { entries_.push_back(std::move(change)); }

  /// Waits for every command, and fails if one ended wrongly or saw the wrong bytes.
  void judge();

  /// Only waits for every command.
  void await() const;

  /// The commands whose work `judge` found to have run.
  [[nodiscard]] std::size_t commands_run() const { return commands_run_; }

private:
  struct sight {
    const command* by;
    const shadow* of;
    std::size_t at;
    std::optional<cell> expected;
  };

  void replay(const command& next);
  void replay_work(const command& next, const touch& work);

  std::vector<std::function<void()>> entries_;
  std::vector<std::unique_ptr<command>> commands_;
  std::map<const cell*, sight> sights_; ///< A graph's replay takes the place of the one before.
  std::size_t commands_run_ = 0;
};

} // namespace troupe::model::paging
