#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tools {

/// Splits one CSV row into cells. A quoted cell may hold separators, doubled quotes and line
/// breaks, so a row may take several lines.
class cell_splitter {
public:
  /// Begins a new row with its first line.
  void start(std::string_view line, char separator);

  /// Whether the last line ended inside quotes.
  [[nodiscard]] bool unfinished() const noexcept { return state_ == state::quoted; }

  /// Adds the next line. @pre `unfinished()`
  void resume(std::string_view line);

  /// Whether text followed a closing quote, which leaves the cell's bounds in doubt.
  [[nodiscard]] bool malformed() const noexcept { return malformed_; }

  [[nodiscard]] std::size_t size() const noexcept { return cells_.size(); }

  /// A cell without its quotes and padding, lent until the next line. Empty past the last cell.
  [[nodiscard]] std::string_view operator[](std::size_t index) const noexcept;

  /// The same, but with any padding that was inside its quotes.
  [[nodiscard]] std::string_view verbatim(std::size_t index) const noexcept;

private:
  enum class state { plain, quoted, closed };

  struct cell {
    std::string text;
    bool quoted = false;
  };

  void scan(std::string_view line);

  std::vector<cell> cells_;
  char separator_ = ',';
  state state_ = state::plain;
  bool malformed_ = false;
};

} // namespace tools
