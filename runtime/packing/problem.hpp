#pragma once

#include "troupe/packing.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace troupe::detail::packing {

/// The offset of a piece that has no place.
inline constexpr std::size_t left_out = std::numeric_limits<std::size_t>::max();

/// A stretch of time. Time counts in sections, each of which is a largest set of pieces that are
/// live together.
struct period {
  std::size_t first = 0;
  std::size_t last = 0; ///< One past its last section.

  [[nodiscard]] std::size_t length() const noexcept { return last - first; }

  [[nodiscard]] bool meets(const period& other) const noexcept {
    return first < other.last && other.first < last;
  }

  /// Its part of a vector that has an entry for each section.
  template <class T>
  [[nodiscard]] std::span<T> part_of(std::vector<T>& sections) const noexcept {
    return {sections.data() + first, length()};
  }
};

/// An item as the searches see it. Addresses count in units of the alignment.
struct piece : period {
  std::size_t item = 0; ///< Its index in what the caller gave.
  std::size_t size = 0;
  std::size_t highest = 0; ///< The highest offset at which it ends within the capacity.
  double worth = 0;

  /// Its worth for the room that it takes.
  [[nodiscard]] double density() const noexcept {
    return worth / static_cast<double>(size) / static_cast<double>(length());
  }
};

/// How much room each section has left, wherever that room lies.
class headroom {
public:
  headroom(std::size_t sections, std::size_t height) : room_(sections, height) {}

  [[nodiscard]] bool admits(const piece& wanted) const noexcept {
    return std::ranges::all_of(std::span{room_}.subspan(wanted.first, wanted.length()),
                               [&](std::size_t room) { return room >= wanted.size; });
  }

  void take(const piece& placed) noexcept {
    for (std::size_t& room : placed.part_of(room_))
      room -= placed.size;
  }

  void give_back(const piece& removed) noexcept {
    for (std::size_t& room : removed.part_of(room_))
      room += removed.size;
  }

private:
  std::vector<std::size_t> room_;
};

/// Pieces whose lifetimes are linked, so that they have to be packed together.
struct problem {
  std::vector<piece> pieces; ///< In order of `first`.
  std::size_t sections = 0;
  std::size_t height = 0;
};

/// An offset, or `left_out`, for each piece of a problem.
using layout = std::vector<std::size_t>;

/// The worth of the pieces that are left out.
[[nodiscard]] double loss_of(const problem& given, const layout& offsets);

/// Whether the item has bytes, and is live at some time.
[[nodiscard]] inline bool takes_room(const packing_item& item) noexcept {
  return item.bytes > 0 && item.lower < item.upper;
}

/// The items that take room and are no larger than `capacity`, as problems that share no time.
[[nodiscard]] std::vector<problem> split(std::span<const packing_item> items, std::size_t capacity,
                                         std::size_t alignment);

} // namespace troupe::detail::packing
