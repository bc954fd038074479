#pragma once

#include "actors/heap/heap.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

namespace troupe::detail {

/// Takes one kind of memory from the driver and gives it back, within the limit, and keeps count.
/// The device actor's.
class memory_source {
public:
  memory_source(device_state& device, memory_kind kind);

  [[nodiscard]] heap_layout layout() const noexcept { return layout_; }

  /// Makes room in `short_heap` for `bytes`. Past the limit the status is `out_of_memory`, with no
  /// native code.
  status grow(heap& short_heap, std::size_t bytes);

  /// Opens `heaps`, which are all there are, and all later growth to another device. Returns
  /// whether that can reach every byte.
  bool share_with(int peer, const std::vector<heap*>& heaps);

  /// How much must be given back before `bytes` more are within the limit.
  [[nodiscard]] std::size_t shortfall(std::size_t bytes) const noexcept;

  /// Gives back what a heap has evicted, and returns the bytes. Where freeing waits for the device,
  /// the reaper does it, and the bytes stay reserved until `freed`. So do those that the driver
  /// refuses to take, for as long as it holds them.
  std::size_t give_back(const heap& from, std::vector<extent> evicted);
  void freed(std::size_t bytes) noexcept;

  [[nodiscard]] bool frees_by_reaper() const noexcept {
    return !layout_.paged && device_.driver->traits().free_waits;
  }

  /// The bytes that the reaper has yet to free.
  [[nodiscard]] std::size_t leaving_bytes() const noexcept { return leaving_bytes_; }

  void unreserve(const std::vector<extent>& ranges);

  /// Gives back all that `doomed` has, used or not. @pre The device is idle.
  void close(heap& doomed);

private:
  bool share(int peer, extent pages);
  status add_segment(heap& short_heap, std::size_t bytes);
  status add_range(heap& short_heap, std::size_t bytes);
  [[nodiscard]] bool within_limit(std::size_t more_bytes) const noexcept;
  void count_reserved(const heap& grown, extent memory) noexcept;
  void forget_refused(extent range) noexcept;

  /// Each returns the bytes that the driver took.
  std::size_t release_now(const std::vector<extent>& memory);
  std::size_t unmap(extent pages);

  /// Each counts a call.
  driver& call() noexcept;
  capability::virtual_memory& call_pages() noexcept { return *call().virtual_memory(); }

  device_state& device_;
  memory_kind kind_;
  memory_account& account_;
  heap_layout layout_;
  std::size_t leaving_bytes_ = 0;
  std::set<std::byte*> refused_pages_; // Still mapped, and in no heap.

  // For each of the reaper's jobs in turn, the bytes that it could not free. It writes them before
  // it reports.
  std::deque<std::shared_ptr<std::size_t>> kept_by_job_;
  std::map<int, bool> peers_; // Those with a path, and whether every page is open to them.
};

} // namespace troupe::detail
