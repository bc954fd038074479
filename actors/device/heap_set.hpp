#pragma once

#include "actors/device/memory_source.hpp"
#include "actors/device/shortage.hpp"
#include "actors/shared/shared_heap.hpp"

#include <cstddef>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

namespace troupe::detail {

/// All the heaps of one kind of memory on one device, and the policy that moves memory among them.
/// The device actor's.
class heap_set {
public:
  /// What a request must wait for before it is tried again.
  enum class delay { borrower, reaper };

  using attempt = std::variant<block*, shortage, error, delay>;

  heap_set(device_state& device, memory_kind kind);

  [[nodiscard]] memory_kind kind() const noexcept { return kind_; }

  shared_heap& add_heap(reuse_rule rule, timeline* timeline);

  /// Tries in turn: the heap's free blocks, new memory, new memory in place of every heap's idle
  /// memory, and a part of some other heap. A task would rather wait for the reaper than fail.
  /// @pre `bytes` is at most `max_limit`.
  attempt allocate(shared_heap& shared, std::size_t bytes, bool from_task);

  /// The heap inside, held until `lend`. Null while it is borrowed.
  heap* recall(shared_heap& shared);

  /// Each recalls several heaps, and gives nothing while one of them is borrowed. Those that graphs
  /// have set aside are not spare. If `only` is given, nor are those of other timelines.
  std::optional<std::vector<heap*>> recall_all();
  std::optional<std::vector<heap*>> recall_spare(const timeline* only = nullptr);

  /// Sets a heap aside for graphs: one whose pool has closed and left nothing behind, or a new one.
  /// Null while one is borrowed.
  graph_pool_state* open_graph_pool();

  /// Recalls every heap and watches its returns. Tells `busy_until` the next command to finish on
  /// each timeline whose commands may be using free memory. False while a heap is borrowed.
  bool recall_and_watch(const std::function<void(timeline&, std::uint64_t)>& busy_until);

  /// Whether nothing is out, set aside or on its way anywhere, as of the last recall of all.
  [[nodiscard]] bool is_empty() const noexcept;

  /// Publishes the figures of the recalled heaps.
  void publish() noexcept;

  /// Does that and lends them, unless it is to `keep` all its heaps for now.
  void lend(bool keep) noexcept;

  /// Gives back the idle memory of recalled heaps, and returns the bytes.
  std::size_t trim(const std::vector<heap*>& heaps);

  /// Gives back just as much of it as is over the limit.
  void trim_to_limit(const std::vector<heap*>& heaps) { evict(heaps, source_.shortfall(0), {}); }

  /// Gives back everything. Returns how many buffers are still out.
  /// @pre Every heap is recalled, and the device is idle.
  std::size_t close();

  memory_source& source() noexcept { return source_; }

private:
  template <class Predicate>
  std::optional<std::vector<heap*>> recall_if(Predicate wanted);

  attempt allocate_under_pressure(shared_heap& shared, std::size_t bytes, bool from_task,
                                  status grown);
  status grow_in_place_of_idle_memory(heap& own, std::size_t size, const std::vector<heap*>& heaps,
                                      spared keep, bool driver_refused);
  bool evict(const std::vector<heap*>& heaps, std::size_t wanted_bytes, spared keep);
  attempt take_growth(heap& own, std::size_t bytes, const status& grown);

  device_state& device_;
  memory_kind kind_;
  memory_account& account_;
  memory_source source_;
  std::vector<shared_heap*> heaps_;
  std::vector<shared_heap*> recalled_; // Since the last `lend`.
  tenant_id with_driver_ = no_tenant;  // Whose bytes the heaps have given back.
  bool keeping_all_ = false;
};

} // namespace troupe::detail
