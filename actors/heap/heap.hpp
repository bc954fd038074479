#pragma once

#include "actors/heap/aliases.hpp"
#include "actors/heap/block.hpp"
#include "actors/heap/free_bins.hpp"
#include "actors/heap/snapshot.hpp"
#include "actors/sync/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace troupe::detail {

/// How a heap's memory comes from the driver.
struct heap_layout {
  std::size_t unit_bytes; ///< A page, or what segments are a multiple of. A power of two.
  bool paged;             ///< Address ranges with pages mapped on demand, or else segments.
};

/// What an eviction leaves alone.
struct spared {
  extent pages{};
  std::size_t segments_from = SIZE_MAX; ///< Those of at least these bytes.
};

/// Splits and merges blocks in constant time. It only keeps records: its owner calls the driver.
///
/// Sizes are kept apart in size classes, each with its own regions (address ranges or segments), so
/// that a small block that lives long does not pin down room that a large one needs.
///
/// Single-threaded.
class heap {
public:
  /// Where a request would fit, once the `missing` pages are mapped.
  struct growth {
    extent place;
    std::vector<extent> missing;
    std::size_t missing_bytes = 0;
  };

  /// `finished` counts on the timeline that blocks' `ready_after` refers to. Null if none does.
  /// `with_driver` says whose bytes the device's heaps have given back, and so may get anew.
  heap(heap_layout layout, block_owner* owner, const progress* finished,
       tenant_id* with_driver = nullptr);

  /// A good fit, or null. Zero bytes gives a block with no memory.
  /// @pre Here and below, `bytes` is a multiple of the granule and at most `free_bins::max_bytes`.
  block* allocate(std::size_t bytes);

  /// Takes back a block, whose `ready_after` then passes to whoever gets any of its bytes.
  void free(block& used) noexcept;

  [[nodiscard]] const block_owner* owner() const noexcept { return owner_; }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }
  [[nodiscard]] std::size_t held_bytes() const noexcept { return held_bytes_; }
  [[nodiscard]] std::size_t used_blocks() const noexcept { return used_blocks_; }

  /// False if no command can still touch any of the free memory.
  [[nodiscard]] bool may_be_busy() const noexcept {
    return last_ready_after_ != 0 && !finished_->reached(last_ready_after_);
  }

  // The rest takes more than constant time.

  /// Whose bytes its memory may hold, as of the last time that each block was freed.
  [[nodiscard]] const tenant_map& tenants() const noexcept { return tenants_; }

  /// Adds the blocks of live buffers that lie in `range`, wholly or in part.
  void find_buffers(extent range, std::vector<aliases::owner>& found) const;

  /// Misses no block of the request's size class.
  block* allocate_any_fit(std::size_t bytes);

  /// Memory of any size class that no command can still touch, so that it may serve any stream.
  block* allocate_idle(std::size_t bytes);

  /// The free memory that commands can still touch.
  [[nodiscard]] std::size_t busy_bytes() const;

  [[nodiscard]] bool is_small(std::size_t bytes) const noexcept {
    return size_class_of(bytes) == 0;
  }

  /// Adds a segment, or an unmapped address range, to the size class that serves `for_bytes`.
  void add_region(extent region, std::size_t for_bytes);

  /// The place that needs the fewest new pages, if any address range has room.
  [[nodiscard]] std::optional<growth> plan_growth(std::size_t bytes) const;

  /// @pre `pages` is one of a plan's missing runs.
  void add_pages(extent pages);

  /// Gives up idle pages or segments, but for `keep`, until they come to `wanted_bytes`.
  std::vector<extent> evict(std::size_t wanted_bytes, spared keep = {});

  /// Gives up the address ranges that have no page left.
  std::vector<extent> take_empty_ranges();

  /// The segments, or the runs of pages that are mapped.
  [[nodiscard]] std::vector<extent> memory() const;

  /// The same with their blocks.
  void describe(std::vector<snapshot::segment>& segments) const;

  /// Gives up every region. Only used blocks' records stay good.
  std::vector<extent> abandon();

  /// Checks every invariant of the whole heap, for assertions and tests.
  [[nodiscard]] bool is_consistent() const;

private:
  [[nodiscard]] std::uint8_t size_class_of(std::size_t bytes) const noexcept;
  [[nodiscard]] extent busy_part(const block& free) const noexcept;
  [[nodiscard]] extent whole_pages(const block& in, extent part) const noexcept;

  template <class Fn>
  void for_each_mapped(Fn visit) const;

  void note_tenants(block& freed) noexcept;
  void note_gained(extent memory) noexcept;
  void note_given_back(extent memory) noexcept;

  block& new_record();
  void recycle(block& record) noexcept;
  block& split(block& lower, std::byte* at);
  void absorb_above(block& lower) noexcept;
  block& take(block& free, extent wanted);
  block& isolate(block& free, extent part);
  void make_free(block& piece) noexcept;
  void make_unmapped(block& piece);
  extent remove_region(block& whole) noexcept;

  heap_layout layout_;
  block_owner* owner_;
  const progress* finished_;
  std::size_t used_bytes_ = 0;
  std::size_t held_bytes_ = 0; // Used or free.
  std::size_t used_blocks_ = 0;
  std::uint64_t last_ready_after_ = 0; // The latest of any block that was freed.
  block* spare_records_ = nullptr;
  std::vector<free_bins> size_classes_;
  std::map<std::byte*, block*> regions_;  // The lowest block of each, which splits and merges keep.
  std::map<std::byte*, block*> unmapped_; // By address.
  std::deque<block> records_;
  tenant_map tenants_;
  tenant_id* with_driver_;
};

} // namespace troupe::detail
