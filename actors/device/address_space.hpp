#pragma once

#include "actors/heap/heap.hpp"

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace troupe::detail {

/// Where a request would fit, once the `missing` pages are mapped.
struct growth_plan {
  [[nodiscard]] bool needs_new_region() const noexcept { return base == nullptr; }

  extent place{};
  std::byte* base = nullptr;
  std::vector<extent> missing{};
  std::size_t missing_bytes = 0;
};

/// What one kind of a device's memory has from the driver, whichever heaps it is lent to.
///
/// A mapping is what the driver gives and takes back as a whole: some pages in an address range, or
/// a segment. Mappings and gaps tile each address range. Single-threaded.
class address_space {
public:
  /// Whose address ranges a heap may grow at the end of, where it has no free block.
  enum class open_ends { own, any };

  explicit address_space(heap_layout layout) noexcept : layout_(layout) {}

  /// Its upper end is for `grower`, so that the blocks of heaps that grow at once do not alternate.
  void add_range(extent range, std::uint8_t size_class, const heap& grower) noexcept;

  /// The place that needs the fewest new pages, among those by the heap's largest free blocks, or
  /// else a new region.
  /// @pre None of those fits `bytes`.
  [[nodiscard]] growth_plan plan(const heap& grower, std::size_t bytes, std::size_t most_looks,
                                 open_ends ends) const;

  /// The gap that begins there, if it runs to the end of its address range. Otherwise empty.
  [[nodiscard]] extent open_end_at(std::byte* begin) const noexcept;

  /// Whether the memory at that address, which it has from the driver, is in no address range.
  [[nodiscard]] bool is_segment(std::byte* address) const noexcept;
  [[nodiscard]] bool has_segments() const noexcept { return segment_count_ != 0; }

  /// @pre It lies in a gap, or is a segment.
  void add_mapping(extent mapping, std::byte* base) noexcept;
  void remove_mapping(extent mapping) noexcept;

  /// Cuts the mappings so that the highest whole pages of `memory`, up to `wanted_bytes`, are some
  /// of their own. For a driver that can unmap any pages. @pre It is mapped, in the range at
  /// `base`.
  void cut_out(extent memory, const std::byte* base, std::size_t wanted_bytes) noexcept;

  /// The highest mappings in a row within `memory` that come to `wanted_bytes`, or as near as may
  /// be. Those under `least_bytes` do not count.
  [[nodiscard]] extent whole_mappings(extent memory, std::size_t wanted_bytes,
                                      std::size_t least_bytes) const noexcept;

  /// The lowest mapping that begins at or above the address. Empty if there is none.
  [[nodiscard]] extent mapping_from(std::byte* begin) const noexcept;

  /// Whether the bytes on both sides of the address are mapped, in the region at `base`.
  [[nodiscard]] bool is_inside(std::byte* address, const std::byte* base) const noexcept;

  /// Gives up the address ranges that have no mapping left.
  std::vector<extent> take_empty_ranges();

  [[nodiscard]] std::vector<extent> ranges() const;
  [[nodiscard]] std::size_t range_count() const noexcept { return ranges_.size(); }

private:
  struct address_range {
    std::byte* end;
    std::uint8_t size_class;
    const heap* grower;
    std::byte* open_from; ///< The start of the gap that runs to its end, or else that end.
  };

  struct mapping_record {
    std::byte* end;
    std::byte* base;
  };

  using range_entry = std::pair<std::byte* const, address_range>;

  [[nodiscard]] std::optional<growth_plan> plan_around(const heap& grower, extent free,
                                                       std::byte* base, std::size_t bytes) const;
  [[nodiscard]] extent gap_holding(std::byte* address, const std::byte* base) const noexcept;
  range_entry& range_holding(std::byte* address) noexcept;
  void add_gap(extent gap) noexcept;
  void remove_gap(extent gap) noexcept;

  heap_layout layout_;
  std::map<std::byte*, address_range> ranges_;
  std::map<std::byte*, mapping_record> mappings_;
  std::size_t segment_count_ = 0;
  std::map<std::byte*, mapping_record> gaps_;
  std::array<std::set<std::pair<std::size_t, std::byte*>>, 2> inner_gaps_; // By class and size.
};

} // namespace troupe::detail
