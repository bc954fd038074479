#pragma once

#include "actors/heap/block.hpp"

#include <array>
#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace troupe::detail {

/// Free blocks by size, in two levels as in TLSF: a row for each power of two, cut into 32 bins,
/// with bitmaps that find the next bin in use in constant time.
class free_bins {
public:
  /// No block, and no request, is larger.
  static constexpr std::size_t max_bytes = std::size_t{1} << 48;

  explicit free_bins(std::size_t most_bytes = max_bytes) { make_room(most_bytes); }

  /// Allows blocks and requests of up to `bytes` from now on.
  void make_room(std::size_t bytes) { heads_.resize(std::max(heads_.size(), bin_of(bytes) + 1)); }

  void insert(block& free) noexcept {
    const std::size_t bin = bin_of(free.memory.size());
    assert(bin != no_bin && bin < heads_.size());
    free.previous = nullptr;
    free.next = heads_[bin];
    if (free.next != nullptr)
      free.next->previous = &free;
    heads_[bin] = &free;
    bins_in_use_[bin / row_length] |= std::uint64_t{1} << bin % row_length;
    rows_in_use_ |= std::uint64_t{1} << bin / row_length;
  }

  /// @pre Its size has not changed since `insert`.
  void erase(block& free) noexcept {
    if (free.next != nullptr)
      free.next->previous = free.previous;
    if (free.previous != nullptr) {
      free.previous->next = free.next;
      return;
    }
    const std::size_t bin = bin_of(free.memory.size());
    assert(heads_[bin] == &free);
    heads_[bin] = free.next;
    if (free.next != nullptr)
      return;
    const bool row_is_empty =
        (bins_in_use_[bin / row_length] &= ~(std::uint64_t{1} << bin % row_length)) == 0;
    rows_in_use_ &= ~(std::uint64_t{row_is_empty} << bin / row_length);
  }

  /// A block of at least `bytes`, in constant time. It may miss one that is less than 3% larger.
  [[nodiscard]] block* good_fit(std::size_t bytes) const noexcept {
    // Only some blocks in the request's own bin fit, but workloads repeat their sizes exactly.
    const std::size_t bin = bin_of(bytes);
    block* candidate = heads_[bin];
    for (int looks = 0; looks < 4 && candidate != nullptr; ++looks, candidate = candidate->next)
      if (candidate->memory.size() >= bytes)
        return candidate;
    return heads_[next_in_use(bin)];
  }

  /// The next choice after `fit`, in constant time, or null.
  [[nodiscard]] block* next_fit(const block& fit, std::size_t bytes) const noexcept {
    if (fit.next != nullptr && fit.next->memory.size() >= bytes)
      return fit.next;
    return heads_[next_in_use(bin_of(fit.memory.size()))];
  }

  /// The first block of at least `bytes` that `accept` takes, going up through the bins.
  template <class Accept>
  block* find(std::size_t bytes, Accept accept) const {
    for (std::size_t bin = first_in_use(bin_of(bytes)); bin != no_bin; bin = next_in_use(bin))
      for (block* candidate = heads_[bin]; candidate != nullptr; candidate = candidate->next)
        if (candidate->memory.size() >= bytes && accept(*candidate))
          return candidate;
    return nullptr;
  }

  /// The same, going down from the largest.
  template <class Accept>
  block* find_from_largest(std::size_t bytes, Accept accept) const {
    for (std::size_t bin = last_in_use(rows * row_length); bin != no_bin && bin >= bin_of(bytes);
         bin = last_in_use(bin))
      for (block* candidate = heads_[bin]; candidate != nullptr; candidate = candidate->next)
        if (candidate->memory.size() >= bytes && accept(*candidate))
          return candidate;
    return nullptr;
  }

private:
  static constexpr std::size_t row_length = 32;
  static constexpr std::size_t rows = std::bit_width(max_bytes / granule / row_length) + 1;
  static constexpr std::size_t no_bin = 0; // No free block is empty, so it has none.

  static std::size_t bin_of(std::size_t bytes) noexcept {
    const std::size_t granules = bytes / granule;
    const std::size_t shift = std::bit_width(granules / (2 * row_length));
    return shift * row_length + (granules >> shift);
  }

  [[nodiscard]] std::size_t first_in_use(std::size_t from) const noexcept {
    return next_in_use(std::max<std::size_t>(from, 1) - 1);
  }

  [[nodiscard]] std::size_t next_in_use(std::size_t after) const noexcept {
    const auto lowest = [](std::uint64_t bits) {
      return static_cast<std::size_t>(std::countr_zero(bits));
    };
    // With sizes at random, a branch on which row it is would cost more than all this arithmetic.
    const std::size_t own_row = after / row_length;
    const std::uint64_t later_bins = ~std::uint64_t{1} << after % row_length;
    const bool in_own_row = (bins_in_use_[own_row] & later_bins) != 0;
    const std::uint64_t rows_left = rows_in_use_ & ((~std::uint64_t{1} | in_own_row) << own_row);
    if (rows_left == 0)
      return no_bin;
    const std::size_t row = lowest(rows_left);
    return row * row_length +
           lowest(bins_in_use_[row] & (later_bins | (std::uint64_t{in_own_row} - 1)));
  }

  [[nodiscard]] std::size_t last_in_use(std::size_t before) const noexcept {
    for (std::size_t row = std::min(before / row_length + 1, rows); row-- != 0;) {
      const std::size_t earlier = std::min(before - row * row_length, row_length);
      if (const std::uint64_t bits = bins_in_use_[row] & ((std::uint64_t{1} << earlier) - 1))
        return row * row_length + std::bit_width(bits) - 1;
    }
    return no_bin;
  }

  std::uint64_t rows_in_use_ = 0;
  std::array<std::uint64_t, rows> bins_in_use_{};
  std::vector<block*> heads_;
};

} // namespace troupe::detail
