#include "examples/replay/cells.hpp"

#include "examples/replay/text.hpp"

namespace replay {

void cell_splitter::start(std::string_view line, char separator) {
  cells_.assign(1, {});
  separator_ = separator;
  state_ = state::plain;
  malformed_ = false;
  scan(line);
}

void cell_splitter::resume(std::string_view line) {
  cells_.back() += '\n';
  scan(line);
}

std::string_view cell_splitter::operator[](std::size_t index) const noexcept {
  return index < cells_.size() ? trim(cells_[index]) : std::string_view{};
}

void cell_splitter::scan(std::string_view line) {
  for (const char c : line) {
    std::string& cell = cells_.back();
    if (state_ == state::quoted) {
      if (c == '"')
        state_ = state::closed;
      else
        cell += c;
    } else if (c == separator_) {
      cells_.emplace_back();
      state_ = state::plain;
    } else if (state_ == state::closed) {
      if (c == '"') { // It was the first of a doubled quote.
        cell += c;
        state_ = state::quoted;
      } else if (c != ' ' && c != '\t') {
        malformed_ = true;
      }
    } else if (c == '"' && cell.find_last_not_of(" \t") == std::string::npos) {
      state_ = state::quoted;
    } else {
      cell += c;
    }
  }
}

} // namespace replay
