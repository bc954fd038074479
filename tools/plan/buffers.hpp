#pragma once

#include "troupe/packing.hpp"

#include <cstddef>
#include <istream>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace plan {

inline constexpr std::size_t most_buffers = 200'000;

/// For each buffer, where it is placed, if it is.
using offsets = std::vector<std::optional<std::size_t>>;

/// A table of `id,lower,upper,size`, with what it takes to write it again. The vectors have an
/// entry for each row, and the sizes add up to less than 2^64.
struct buffers {
  /// A row as CSV, on either side of the place for its offset.
  struct text {
    std::string before, after;
  };

  std::vector<troupe::packing_item> items;
  std::vector<std::string> ids;
  std::vector<text> rows;
  text header;
};

/// Reads a table for a plan whose offsets have this alignment. Throws `failure`, naming the line.
[[nodiscard]] buffers read_buffers(std::istream& input, std::size_t alignment = 1);

/// Reads the table at `path`, or standard input for "-".
[[nodiscard]] buffers load_buffers(const std::string& path, std::size_t alignment = 1);

/// The table with an `offset` column.
[[nodiscard]] std::string to_csv(const buffers& table, const offsets& placed);

/// The largest sum of the sizes that are live at one time.
[[nodiscard]] std::size_t peak_live_bytes(std::span<const troupe::packing_item> items);

/// How much of a table a plan has placed.
struct tally {
  tally(std::span<const troupe::packing_item> items, const offsets& placed);

  std::size_t count = 0, placed_count = 0;
  std::size_t bytes = 0, placed_bytes = 0;
  double accessed = 0, placed_accessed = 0; ///< Bytes times accesses.
  std::size_t height = 0;                   ///< Where the highest buffer ends.
};

/// As a percentage that is 100 only if nothing is missing.
[[nodiscard]] std::string share(long double part, long double whole);

} // namespace plan
