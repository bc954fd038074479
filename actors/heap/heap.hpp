#pragma once

#include "actors/heap/aliases.hpp"
#include "actors/heap/block.hpp"
#include "actors/heap/free_bins.hpp"
#include "actors/heap/partition.hpp"
#include "actors/heap/snapshot.hpp"
#include "actors/sync/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

namespace troupe::detail {

/// How a device's memory comes from the driver.
struct heap_layout {
  /// Sizes are kept apart in size classes, each with its own regions (address ranges or segments),
  /// so that a small block that lives long does not pin down room that a large one needs.
  [[nodiscard]] std::uint8_t size_class_of(std::size_t bytes) const noexcept;
  [[nodiscard]] bool is_small(std::size_t bytes) const noexcept { return bytes <= unit_bytes / 2; }

  std::size_t unit_bytes; ///< A page, or what segments are a multiple of. A power of two.
  bool paged;             ///< Address ranges with pages mapped on demand, or else segments.
};

/// Memory that no command can touch, on its way into a heap or out of one.
struct idle_range {
  extent memory;
  std::byte* base; ///< The start of its region.
  std::uint8_t size_class;
  bool grows = false;            ///< Its region has nothing mapped above it.
  tenant_id tenants = no_tenant; ///< Whose bytes it may hold.
};

/// Which of a heap's idle memory to look at.
struct idle_search {
  std::optional<std::uint8_t> size_class{};
  std::size_t least_bytes = 0;
  std::size_t wanted_bytes = SIZE_MAX; ///< It ends once it has so many.
  std::size_t most_looks = SIZE_MAX;   ///< At free blocks.
  bool largest_first = false;
  extent spared{};
  partition* within = nullptr; ///< Looked at in place of the size classes.
};

/// Splits and merges blocks in constant time, within the ranges that it has been lent. Ranges of
/// one region that touch become one run. It only keeps records, and never calls the driver.
///
/// Some of its memory may be in partitions. Only a call that names a partition sees the free blocks
/// there, and they merge with no others.
///
/// Single-threaded.
class heap {
public:
  /// Gives the part of some idle memory that is to leave, which may be empty. It is told how many
  /// bytes are still wanted, and the free block that the memory is in.
  using picker = std::function<extent(extent idle, std::size_t wanted_bytes, const block& in)>;

  /// `finished` counts on the timeline that blocks' `ready_after` refers to. Null if none does.
  heap(heap_layout layout, block_owner* owner, const progress* finished);

  /// A good fit, or null. Zero bytes gives a block with no memory.
  /// @pre Here and below, `bytes` is a multiple of the granule and at most `free_bins::max_bytes`.
  block* allocate(std::size_t bytes);

  /// A good fit in a partition, or null. @pre `bytes` is not zero.
  block* allocate(partition& within, std::size_t bytes);

  /// Takes back a block, whose `ready_after` then passes to whoever gets any of its bytes. It
  /// leaves its partition if the carve-out can do without all of it.
  void free(block& used) noexcept;

  [[nodiscard]] const block_owner* owner() const noexcept { return owner_; }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return used_bytes_; }
  [[nodiscard]] std::size_t held_bytes() const noexcept { return held_bytes_; }

  /// What is used or in a partition, and the rest.
  [[nodiscard]] std::size_t taken_bytes() const noexcept { return used_bytes_ + set_aside_bytes_; }
  [[nodiscard]] std::size_t spare_bytes() const noexcept { return held_bytes_ - taken_bytes(); }

  [[nodiscard]] std::size_t used_blocks() const noexcept { return allocations_ - frees_; }
  [[nodiscard]] std::uint64_t allocations() const noexcept { return allocations_; }
  [[nodiscard]] std::uint64_t frees() const noexcept { return frees_; }

  /// False if no command can still touch any of the free memory.
  [[nodiscard]] bool may_be_busy() const noexcept {
    return last_ready_after_ != 0 && !finished_->reached(last_ready_after_);
  }

  /// Null if the carve-out has none here.
  [[nodiscard]] partition* partition_of(const carve_out& whole) noexcept {
    return last_partition_ != nullptr && last_partition_->whole.get() == &whole
               ? last_partition_
               : look_up_partition(whole);
  }

  // The rest takes more than constant time.

  /// Whose bytes its memory may hold, as of the last time that each block was freed.
  [[nodiscard]] const tenant_map& tenants() const noexcept { return tenants_; }

  /// Adds the blocks of live buffers that lie in `range`, wholly or in part.
  void find_buffers(extent range, std::vector<aliases::owner>& found) const;

  /// Misses no block of the request's size class.
  block* allocate_any_fit(std::size_t bytes);
  [[nodiscard]] bool has_fit(std::size_t bytes) const noexcept { return any_fit(bytes) != nullptr; }

  /// Misses no block of the partition.
  block* allocate_any_fit(partition& within, std::size_t bytes);

  /// Misses no block outside the partitions.
  block* allocate_in_any_class(std::size_t bytes);

  /// The free memory that commands can still touch.
  [[nodiscard]] std::size_t busy_bytes(const partition* within = nullptr) const;

  /// @pre No heap holds any of it.
  void add(const idle_range& lent, partition* within = nullptr) noexcept;

  /// The carve-out's partition, which is made if there is none. It stays until `end_partition`.
  partition& open_partition(const std::shared_ptr<carve_out>& whole);

  /// Lets it go with its last block. @pre Its carve-out has a size of zero, and it has no free
  /// block.
  void end_partition(partition& ended) noexcept;

  /// Moves a used block into a partition. @pre It has not been handed out.
  void set_aside(block& used, partition& within) noexcept;

  /// Moves up to `bytes` of free memory, busy or not, into a partition, the largest blocks first.
  void set_aside(std::size_t bytes, partition& within) noexcept;

  /// Moves up to `bytes` out of one, the smallest blocks first, and the upper end of the last.
  void release(partition& within, std::size_t bytes) noexcept;

  /// Gives up what `pick` chooses, or else all that the search finds.
  std::vector<idle_range> take_idle(const idle_search& search, const picker& pick = nullptr);

  /// Visits those of a size class's largest free blocks that begin or end a run.
  void for_each_free_end(std::uint8_t size_class, std::size_t most_looks,
                         const std::function<void(const block&)>& visit) const;

  /// The free block that begins, or ends, a run at that address. Null if there is none.
  [[nodiscard]] const block* free_from(std::byte* begin) const noexcept;
  [[nodiscard]] const block* free_up_to(std::byte* end) const noexcept;

  /// Adds its runs, with their blocks.
  void describe(std::vector<snapshot::segment>& runs) const;

  /// Checks every invariant of the whole heap, for assertions and tests.
  [[nodiscard]] bool is_consistent() const;

private:
  /// Splits and merges keep both records.
  struct run {
    block* lowest;
    block* edge; ///< Above the highest block, with no memory.
  };

  [[nodiscard]] extent busy_part(const block& free) const noexcept;
  [[nodiscard]] block* best_of_few(block& fit, std::size_t bytes) const noexcept;
  [[nodiscard]] block* any_fit(std::size_t bytes) const noexcept;
  void note_tenants(block& freed) noexcept;

  partition* look_up_partition(const carve_out& whole) noexcept;
  free_bins& bins_of(const block& free) noexcept {
    return free.partition != nullptr ? free.partition->bins : size_classes_[free.size_class];
  }
  void count_free_in(partition* within, std::size_t bytes) noexcept;
  void count_free_out(partition* within, std::size_t bytes) noexcept;
  void return_to_partition(block& freed) noexcept;
  void move_free(block& free, extent part, partition* to) noexcept;

  block& new_record();
  void reserve_two_records();
  void recycle(block& record) noexcept;
  block& split(block& lower, std::byte* at);
  void absorb_above(block& lower) noexcept;
  block* take(block* free, std::size_t bytes);
  block* take_from(partition& within, block* free, std::size_t bytes);
  block& isolate(block& free, extent part);
  void make_free(block& piece) noexcept;
  idle_range remove(block& free, extent part) noexcept;

  heap_layout layout_;
  block_owner* owner_;
  const progress* finished_;
  std::size_t used_bytes_ = 0;
  std::size_t held_bytes_ = 0;      // Used or free.
  std::size_t set_aside_bytes_ = 0; // Free, in partitions.
  partition* last_partition_ = nullptr;
  std::uint64_t allocations_ = 0;
  std::uint64_t frees_ = 0;
  std::uint64_t last_ready_after_ = 0; // The latest of any block that was freed.
  block* spare_records_ = nullptr;
  std::vector<free_bins> size_classes_;
  std::map<std::byte*, run> runs_; // By their starts.
  std::unordered_map<const carve_out*, partition> partitions_;
  std::deque<block> records_;
  tenant_map tenants_;
};

} // namespace troupe::detail
