#pragma once

#include "actors/device/address_space.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace troupe::detail {

/// What an eviction leaves alone.
struct spared {
  extent pages{};
  std::size_t segments_from = SIZE_MAX; ///< Those of at least these bytes.
  std::size_t mappings_under = 0;
  std::uint8_t classes_above = UINT8_MAX;
};

/// Takes one kind of memory from the driver and gives it back, within the limit, and keeps count.
/// Where pages can get no addresses, it takes segments beside them. The device actor's.
class memory_source {
public:
  memory_source(device_state& device, memory_kind kind);

  [[nodiscard]] heap_layout layout() const noexcept { return layout_; }
  [[nodiscard]] const address_space& space() const noexcept { return space_; }

  /// If `thorough`, it looks at every place, however many there are.
  [[nodiscard]] growth_plan plan(const heap& short_heap, std::size_t bytes, bool thorough) const;

  /// Makes room in `short_heap` for `bytes`. It takes `ample_bytes` though fewer would do: as pages
  /// while there is plenty of room, and as a segment if that leaves as much again. Past the limit
  /// the status is `out_of_memory`, with no native code.
  /// @pre Nothing has left the plan's place, and nothing has been mapped, since it was made.
  status grow(heap& short_heap, std::size_t bytes, growth_plan plan, std::size_t ample_bytes = 0);

  /// Opens all memory, and all later growth, to another device. Returns whether that can reach
  /// every byte.
  bool share_with(int peer);

  // For the pages that are in no heap.
  void share_with_peers(extent pages);
  void note_given_back(tenant_id tenants) noexcept { with_driver_ = either(with_driver_, tenants); }

  /// Whether so many more bytes would leave the last of the limit untouched.
  [[nodiscard]] bool has_plenty(std::size_t more_bytes) const noexcept;

  /// The bytes of a heap's wholly free segments up to a size class, busy or not. Among very many
  /// free blocks it counts only the largest.
  [[nodiscard]] std::size_t free_segment_bytes(const heap& in, std::uint8_t last_class) const;

  /// How much must be given back before `bytes` more are within the limit.
  [[nodiscard]] std::size_t shortfall(std::size_t bytes) const noexcept;

  /// Takes mappings that lie wholly in a heap's idle memory out of it, until they come to
  /// `wanted_bytes`. Adds them to `evicted`, which must be given back, and returns the bytes.
  std::size_t evict(heap& from, std::size_t wanted_bytes, spared keep,
                    std::vector<extent>& evicted) noexcept;

  /// Returns the bytes. Where freeing waits for the device, the reaper does it, and the bytes stay
  /// reserved until `freed`. So do those that the driver refuses to take, for as long as it holds
  /// them.
  std::size_t give_back(const std::vector<extent>& evicted);
  void freed(std::size_t bytes) noexcept;

  [[nodiscard]] bool uses_segments() const noexcept {
    return !layout_.paged || space_.has_segments();
  }
  [[nodiscard]] bool frees_by_reaper() const noexcept {
    return uses_segments() && device_.driver->traits().free_waits;
  }

  /// The reserved bytes that the reaper has yet to free, and the rest.
  [[nodiscard]] std::size_t leaving_bytes() const noexcept { return leaving_bytes_; }
  [[nodiscard]] std::size_t staying_bytes() const noexcept {
    return account_.reserved_bytes() - leaving_bytes_;
  }

  void unreserve_empty_ranges();

  /// Gives back everything, used or not, but for what the device's loans take over.
  /// @pre The device is idle.
  void close();

private:
  bool share(int peer, extent pages);
  status add_segment(heap& short_heap, std::size_t bytes, std::size_t ample_bytes);
  status add_range(const heap& short_heap, std::size_t bytes);
  status add_pages(heap& short_heap, extent pages, std::byte* base, std::size_t for_bytes);
  void lend_new(heap& grown, idle_range memory) noexcept;
  [[nodiscard]] bool within_limit(std::size_t more_bytes) const noexcept;
  [[nodiscard]] std::size_t next_mapping_bytes(std::size_t after_bytes) const noexcept;

  /// Returns the bytes that the driver took.
  std::size_t release_now(extent mappings);
  void send_to_reaper(std::vector<extent> segments, std::size_t bytes);
  void unreserve(extent range);

  /// Each counts a call.
  driver& call() noexcept;
  capability::virtual_memory& call_pages() noexcept { return *call().virtual_memory(); }

  device_state& device_;
  memory_kind kind_;
  memory_account& account_;
  heap_layout layout_;
  address_space space_{layout_};
  std::size_t leaving_bytes_ = 0;
  bool lacked_addresses_ = false;
  tenant_id with_driver_ = no_tenant; // Whose bytes have gone back, and so may come again.

  // For each of the reaper's jobs in turn, the bytes that it could not free. It writes them before
  // it reports.
  std::deque<std::shared_ptr<std::size_t>> kept_by_job_;
  std::map<int, bool> peers_; // Those with a path, and whether every page is open to them.
};

} // namespace troupe::detail
