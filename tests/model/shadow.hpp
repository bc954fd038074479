#pragma once

// What a buffer would hold if every command ran alone, in the order submitted.

#include "tests/model/program.hpp"
#include "troupe/error.hpp"
#include "troupe/mark.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <utility>

namespace troupe::model {

/// Bytes as runs of one value, so that a large buffer costs no more than a small one.
class image {
public:
  static constexpr int unknown = -1;

  void fill(std::size_t offset, std::size_t count, int value) {
    if (count == 0)
      return;
    runs_[offset + count] = at(offset + count);
    runs_.erase(runs_.lower_bound(offset), runs_.find(offset + count));
    runs_[offset] = value;
  }

  void copy(std::size_t to, const image& source, std::size_t from, std::size_t count) {
    const image part = source.slice(from, count);
    for (const auto& [offset, value] : part.runs_)
      fill(to + offset, count - offset, value);
  }

  [[nodiscard]] image slice(std::size_t offset, std::size_t count) const {
    image part;
    part.runs_[0] = at(offset);
    for (auto run = runs_.upper_bound(offset); run != runs_.end() && run->first < offset + count;
         ++run)
      part.runs_[run->first - offset] = run->second;
    return part;
  }

  /// Describes the first known byte that `seen` gets wrong.
  [[nodiscard]] std::optional<std::string> mismatch(std::span<const std::uint8_t> seen) const {
    for (auto run = runs_.begin(); run != runs_.end();) {
      const auto [begin, value] = *run++;
      const std::size_t end = std::min(seen.size(), run != runs_.end() ? run->first : seen.size());
      for (std::size_t offset = begin; value != unknown && offset < end; ++offset)
        if (seen[offset] != value)
          return "byte " + std::to_string(offset) + " is " + std::to_string(seen[offset]) +
                 ", not " + std::to_string(value);
    }
    return std::nullopt;
  }

private:
  [[nodiscard]] int at(std::size_t offset) const {
    return std::prev(runs_.upper_bound(offset))->second;
  }

  std::map<std::size_t, int> runs_{{0, unknown}}; ///< By where each begins.
};

/// What a task throws. Its bit tells it from most others.
struct planted_failure : std::runtime_error {
  explicit planted_failure(std::uint64_t bit) : runtime_error("a planted failure"), bit(bit) {}

  std::uint64_t bit;
};

/// Stands for a first cause that is no exception: a stop token or a deadline.
inline constexpr std::uint64_t skipped_bit = std::uint64_t{1} << 63U;

/// How a command should end.
struct verdict {
  std::optional<errc> code{};
  std::uint64_t causes = 0; ///< One of which it should name, since several inputs may have failed.
};

struct shadow {
  /// The last `use` of it. Nothing orders another after that, unless it is on the same stream,
  /// waits for the mark, or has a read or a write between them.
  struct lane {
    std::uint64_t stream = 0; ///< Zero if there is none.
    mark last{};
  };

  [[nodiscard]] std::size_t tail() const { return size - tail_bytes; }

  std::size_t size = 0;
  std::size_t body = 0; ///< The bytes at its start that commands touch.
  bool on_host = false;
  image bytes{};
  std::uint64_t causes = 0; ///< Not zero if its last write failed.
  std::array<lane, lane_count> lanes{};
};

/// A fill and then a copy, either of which may be empty.
struct effect {
  range filled{0, 0};
  std::uint8_t value = 0;
  std::size_t from = 0;
  range copied{0, 0};
};

/// Runs one command. `own` is how it ends if its inputs are sound; `source` may be null.
inline verdict apply(const effect& work, shadow& target, access_mode mode, const shadow* source,
                     verdict own = {}) {
  const std::uint64_t inputs =
      (source != nullptr ? source->causes : 0) | (mode == access_mode::write ? target.causes : 0);
  const verdict result =
      inputs != 0 && own.causes != skipped_bit ? verdict{errc::dependency_failed, inputs} : own;
  target.causes = result.causes;
  if (result.code) {
    target.bytes.fill(0, target.body, image::unknown);
    return result;
  }
  target.bytes.fill(work.filled.offset, work.filled.count, work.value);
  if (source != nullptr)
    target.bytes.copy(work.copied.offset, source->bytes, work.from, work.copied.count);
  return result;
}

/// How a command that only reads should end.
inline verdict verdict_of_reading(const shadow& source) {
  return source.causes != 0 ? verdict{errc::dependency_failed, source.causes} : verdict{};
}

} // namespace troupe::model
