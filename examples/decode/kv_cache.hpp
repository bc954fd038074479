#pragma once

#include "examples/decode/model.hpp"

namespace decode {

/// Where one request's keys and values lie in its sparse buffer. Each layer has a strip of keys and
/// a strip of values, with addresses for the longest context and memory for the tokens so far.
class kv_layout {
public:
  kv_layout(const dimensions& size, std::size_t page_bytes) noexcept
      : strips_(2 * size.layers), row_bytes_(size.width * sizeof(float)), page_bytes_(page_bytes),
        pitch_(strip_bytes(size.positions)) {}

  [[nodiscard]] std::size_t address_bytes() const noexcept { return strips_ * pitch_; }

  /// The memory that so many tokens take.
  [[nodiscard]] std::size_t bytes_for(std::size_t tokens) const noexcept {
    return strips_ * strip_bytes(tokens);
  }

  /// What to commit for them.
  [[nodiscard]] std::vector<troupe::range> ranges_for(std::size_t tokens) const {
    std::vector<troupe::range> ranges;
    ranges.reserve(strips_);
    for (std::size_t strip = 0; strip < strips_; ++strip)
      ranges.push_back({strip * pitch_, strip_bytes(tokens)});
    return ranges;
  }

  /// Where a layer's strips start, in floats.
  [[nodiscard]] std::size_t keys(std::size_t layer) const noexcept {
    return 2 * layer * pitch_ / sizeof(float);
  }
  [[nodiscard]] std::size_t values(std::size_t layer) const noexcept {
    return keys(layer) + pitch_ / sizeof(float);
  }

private:
  [[nodiscard]] std::size_t strip_bytes(std::size_t tokens) const noexcept {
    return (tokens * row_bytes_ + page_bytes_ - 1) / page_bytes_ * page_bytes_;
  }

  std::size_t strips_, row_bytes_, page_bytes_, pitch_;
};

} // namespace decode
