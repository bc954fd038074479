#pragma once

#include "actors/device/paging/page_mapper.hpp"
#include "actors/device/paging/paged_region.hpp"
#include "actors/heap/snapshot.hpp"
#include "actors/mover/mover_pool.hpp"
#include "actors/mover/source_file.hpp"

#include <span>
#include <unordered_set>
#include <vector>

namespace troupe::detail {

class admission;

struct footprint {
  std::size_t bytes = 0;
  const budget_state* budget = nullptr; ///< The first that it charges, if any.
  std::size_t budget_bytes = 0;
};

/// What stands between a demand and its grant.
struct page_needs {
  std::vector<paged_buffer*> buffers; ///< All that it touches.
  std::vector<page_group*> groups;
  std::vector<page_group*> unmapped;
  std::vector<paged_buffer*> to_load;
  std::vector<paged_buffer*> to_clear;
  bool is_arriving = false;
  bool is_being_saved = false;
  const paged_buffer* lost = nullptr;
  const paged_buffer* failed_write = nullptr;
  const paged_buffer* failed_load = nullptr;
};

/// A device's regions: where their buffers lie, what is mapped, and where the contents are. It
/// decides nothing. The device actor's.
class region_table {
public:
  /// Regions that have pages, by priority and then from the least recently used.
  using by_priority = std::map<std::pair<int, std::uint64_t>, paged_region*>;

  region_table(device_state& device, page_mapper& mapper, mover_pool& movers,
               admission& accounts) noexcept
      : device_(device), mapper_(mapper), movers_(movers), accounts_(accounts) {}

  // In region_table.cpp: regions and buffers come and go.

  region_block& open(std::shared_ptr<region_state> region);

  /// Throws `error` if there are no addresses.
  region_block& add(add_to_region& wanted);

  /// A pointer that one task has both allocated and freed can serve that stream's tasks at once.
  void free(pointer_freed news);

  /// A buffer is removed by the first `remove_dropped` after its transfers and holds have ended.
  void drop(const drop_from_region& dropped);
  bool remove_dropped();

  void note_use(const page_demand& demand) noexcept;
  [[nodiscard]] const by_priority& mapped_regions() const noexcept { return mapped_regions_; }

  /// The mapped bytes of the regions that are not held: a budget's, or with none all.
  [[nodiscard]] std::size_t evictable_bytes(const budget_state* scope) const noexcept;

  /// The pages that a demand needs at once, of regions that are not held.
  [[nodiscard]] footprint footprint_of(const page_demand& demand) noexcept;

  void count_holds(const page_demand& held, bool has_begun) noexcept;

  /// @pre Its memory has been mapped, and its budget charged.
  void note_mapped(page_group& group) noexcept;

  void describe(std::vector<snapshot::segment>& segments) const;

  // In region_contents.cpp: their contents come and go.

  /// What is found stays true until the next call. A prefetch leaves out what is to be overwritten.
  page_needs needs_of(const page_demand& demand, bool is_prefetch = false);
  [[nodiscard]] static bool is_arriving(const page_demand& demand) noexcept;

  /// Throws `out_of_memory` if a mover that `start_loads` would need has no thread.
  void start_movers(const page_needs& needs);

  /// @pre The groups are mapped.
  void start_loads(const page_needs& needs) noexcept;
  void restored(std::vector<transfer>& transfers);

  /// Notes what a command or a hold that has been granted will do to the contents.
  void note_granted(const page_needs& needs) noexcept;
  void note_failure(const write_failed& news);

  /// Keeps commands from pinning the groups and their regions, unless one is pinned already. Then
  /// `has_changed` is exact. `unlock` must follow, whatever this returns.
  [[nodiscard]] static bool try_lock(std::span<page_group* const> groups) noexcept;
  static void unlock(std::span<page_group* const> groups) noexcept;
  [[nodiscard]] static bool needs_saving(const page_group& group) noexcept;

  /// Throws as `start_movers` does. @pre Here and below, they are locked.
  void start_saves(std::span<page_group* const> groups, std::uint64_t claimant);

  /// Returns the bytes that were resident. @pre It does not need saving.
  std::size_t evict(page_group& group, bool keeps_frames);

  /// Gives the first failure.
  std::optional<error> saved(std::vector<transfer>& transfers);

  [[nodiscard]] bool has_transfers() const noexcept { return transfers_ != 0; }

  // For a shutdown, in this order.
  void free_pinned_copies() noexcept;
  void find_loans();

  /// Those that somebody is waiting to evict. One that is removed leaves these too.
  std::unordered_set<page_group*> claimed_groups;
  std::unordered_set<paged_region*> claimed_regions;

private:
  using counter = figure<std::size_t> region_figures::*;

  /// Whether a buffer shares its page.
  [[nodiscard]] bool is_small(std::size_t bytes) const noexcept {
    return bytes != 0 && bytes < mapper_.page_bytes();
  }

  region_block& make_buffer(paged_region& to, std::size_t bytes, file_part contents,
                            bool by_pointer);
  region_block& new_record(region_state& of);
  void recycle(region_block& record) noexcept;
  std::shared_ptr<const source_file> share_file(std::shared_ptr<const source_file> opened);
  page_group& group_for(paged_region& in, std::size_t bytes);
  static void change_holes(page_group& shared, interval slot, bool is_free) noexcept;
  void remove(paged_buffer& buffer);
  void remove_if_done(paged_region& region) noexcept;
  void note_use(paged_region& region) noexcept;
  void count_mapped(paged_region& region, std::size_t change) noexcept;
  void count_evictable(const paged_region& region, std::size_t change) noexcept;
  void unmap(page_group& group, bool keeps_frames);

  void set_state(paged_buffer& buffer, paged_buffer::state_type state) noexcept;
  static void update_readiness(paged_buffer& buffer) noexcept;
  void forget_contents(paged_buffer& buffer) noexcept;
  void count(const paged_region& region, counter which, std::size_t more,
             std::size_t less = 0) noexcept;

  device_state& device_;
  page_mapper& mapper_;
  mover_pool& movers_;
  admission& accounts_;
  std::unordered_map<const region_state*, paged_region> regions_;
  by_priority mapped_regions_;
  std::unordered_map<const budget_state*, std::size_t> evictable_; // None is zero.
  std::vector<paged_buffer*> dropped_;
  std::vector<region_block*> free_records_;
  std::vector<pin_count*> free_pins_;
  std::map<source_file::version, std::weak_ptr<const source_file>> files_;
  std::size_t weed_files_at_ = 0;
  std::size_t transfers_ = 0;
  std::uint64_t groups_made_ = 0;
  std::uint64_t region_uses_ = 0;
  std::uint64_t group_uses_ = 0;
  std::uint64_t listings_ = 0;
};

} // namespace troupe::detail
