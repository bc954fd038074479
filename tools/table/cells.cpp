#include "tools/table/cells.hpp"

#include "tools/table/text.hpp"

namespace tools {

void cell_splitter::start(std::string_view line, char separator) {
  cells_.assign(1, {});
  separator_ = separator;
  state_ = state::plain;
  malformed_ = false;
  scan(line);
}

void cell_splitter::resume(std::string_view line) {
  cells_.back().text += '\n';
  scan(line);
}

std::string_view cell_splitter::operator[](std::size_t index) const noexcept {
  return index < cells_.size() ? trim(cells_[index].text) : std::string_view{};
}

std::string_view cell_splitter::verbatim(std::size_t index) const noexcept {
  return index < cells_.size() && cells_[index].quoted ? cells_[index].text : (*this)[index];
}

void cell_splitter::scan(std::string_view line) {
  for (const char c : line) {
    std::string& text = cells_.back().text;
    if (state_ == state::quoted) {
      if (c == '"')
        state_ = state::closed;
      else
        text += c;
    } else if (c == separator_) {
      cells_.emplace_back();
      state_ = state::plain;
    } else if (state_ == state::closed) {
      if (c == '"') { // It was the first of a doubled quote.
        text += c;
        state_ = state::quoted;
      } else if (c != ' ' && c != '\t') {
        malformed_ = true;
      }
    } else if (c == '"' && text.find_last_not_of(" \t") == std::string::npos) {
      cells_.back() = {.text = {}, .quoted = true};
      state_ = state::quoted;
    } else {
      text += c;
    }
  }
}

} // namespace tools
