#pragma once

#include "actors/device/heap_activity.hpp"
#include "actors/device/memory_source.hpp"
#include "actors/device/shortage.hpp"
#include "actors/shared/shared_heap.hpp"

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

namespace troupe::detail {

/// All the heaps of one kind of memory on one device, and the policy that moves memory among them.
/// The device actor's.
///
/// Each byte that is mapped is in exactly one heap. Idle ranges pass between heaps with no call to
/// the driver. The central heap serves no request: it has what is lent to nobody, and ranges merge
/// there on their way back to the driver.
class heap_set {
public:
  /// What a request must wait for before it is tried again.
  enum class delay { borrower, reaper, pager };

  using attempt = std::variant<block*, shortage, error, delay>;

  struct request {
    std::size_t bytes; ///< A multiple of the granule, and at most `max_limit`.
    thread_id asker;
    bool from_task; ///< It would rather wait for the reaper than fail.

    /// The block will go on to other heaps and stay there, so any of them gives it a range before
    /// new memory is taken.
    bool for_carve_out = false;
    bool keeps_segments = false; ///< As in `allocation_options`.
  };

  heap_set(device_state& device, memory_kind kind);

  [[nodiscard]] memory_kind kind() const noexcept { return kind_; }

  shared_heap& add_heap(reuse_rule rule, timeline* timeline);

  /// Tries in turn: the heap's free blocks, the ranges of idle heaps, new memory, the idle ranges
  /// of any heap, new memory in place of idle memory, and a range of another size class.
  attempt allocate(shared_heap& shared, const request& wanted);

  /// The heap inside, held until `lend`. Null while it is borrowed.
  heap* recall(shared_heap& shared);

  /// Each recalls several heaps, and gives nothing while one of them is borrowed. Those that graphs
  /// have set aside are not spare, nor those that are known to have nothing to spare. If `only` is
  /// given, nor are those of other streams.
  std::optional<std::vector<heap*>> recall_all();
  std::optional<std::vector<heap*>> recall_spare(const timeline* only = nullptr);

  /// Sets a heap aside for graphs: one whose pool has closed and left nothing behind, or a new one.
  /// Null while one is borrowed.
  graph_pool_state* open_graph_pool();

  /// Recalls every heap and watches its returns. Tells `busy_until` the next command to finish on
  /// each timeline whose commands may be using free memory. False while a heap is borrowed.
  bool recall_and_watch(const std::function<void(timeline&, std::uint64_t)>& busy_until);

  /// Whether a block has come back since then.
  [[nodiscard]] bool saw_return() const noexcept;

  /// Whether nothing is out, set aside or on its way anywhere, as of the last recall of all.
  [[nodiscard]] bool is_empty() const noexcept;

  /// Publishes the figures of the recalled heaps.
  void publish() noexcept;

  /// Does that and lends them. @pre If that is to fewer than before, all have been recalled.
  void lend(borrowers to) noexcept;

  /// Gives back the idle memory of recalled heaps, and returns the bytes.
  std::size_t trim(const std::vector<heap*>& heaps);

  /// Gives back just as much of it as is over the limit.
  void trim_to_limit(const std::vector<heap*>& heaps) {
    source_.give_back(evict(heaps, source_.shortfall(0), {}));
  }

  /// Gives back idle memory until so many more bytes are within the limit, and returns how many are
  /// still not. Nothing while a heap is borrowed.
  std::optional<std::size_t> shed(std::size_t bytes);

  /// Whether queued work holds any memory that is free or dropped. @pre `shed` has fallen short.
  [[nodiscard]] bool is_any_busy();

  /// The blocks of all the heaps, which are recalled, by segment or run of mapped pages.
  [[nodiscard]] static std::vector<snapshot::segment> describe(const std::vector<heap*>& heaps);

  /// Gives back everything. Returns how many buffers are still out.
  /// @pre Every heap is recalled, and the device is idle.
  std::size_t close();

  memory_source& source() noexcept { return source_; }

private:
  /// What only this class knows of a heap.
  struct member {
    shared_heap* shared;
    bool recalled = false; ///< It is in `recalled_`.
    heap_activity activity{};
    std::size_t small_loan_bytes = 0; ///< Of the last range that it got for small blocks.
    std::size_t unbroken_growth = 0;  ///< Since it last freed a block.
    std::uint64_t frees_at_growth = 0;

    // Of a graph pool: the first capture that it took segments for, and the largest request then.
    std::uint32_t first_capture = 0;
    std::size_t first_segment_bytes = 0;
  };

  /// How things stood when outgrown segments were given back.
  struct replacement {
    std::size_t reserved_bytes = 0; ///< Had the heap grown instead.
    std::size_t peak_used_bytes = 0;
  };

  std::optional<std::vector<heap*>>
  recall_if(const std::function<bool(const shared_heap&)>& wanted);
  member& member_of(const block_owner& shared) const { return *by_heap_.at(&shared); }
  void lend_since(std::size_t recalls) noexcept;

  /// Until a fence follows the host's own launches, the memory that they used never becomes idle.
  static void pay_owed_fence(const heap& recalled) noexcept;

  /// Each returns the bytes that it moved.
  static std::size_t move_idle(heap& from, heap& to, const idle_search& search,
                               const heap::picker& pick = nullptr);
  std::size_t gather_ends(const std::vector<heap*>& heaps, heap& to, const idle_search& search);

  /// Gives mappings that are in no heap any more, and must be given back.
  std::vector<extent> evict(const std::vector<heap*>& heaps, std::size_t wanted_bytes,
                            spared keep) noexcept;

  struct miss;

  attempt take_growth(const miss& asked, const status& grown);

  // In heap_set_growth.cpp.

  status grow(const miss& asked);
  std::size_t excess_after(const miss& asked, const growth_plan& plan) noexcept;
  void move_large_mappings(const miss& asked, const growth_plan& plan);
  std::size_t replace_outgrown_segments(const miss& asked, const growth_plan& plan);
  std::size_t pool_segment_bytes(const miss& asked) noexcept;

  // In heap_set_lending.cpp. Each gives null if it finds no block.

  block* take_loan(const miss& asked);
  block* take_from_idle_heaps(const miss& asked);
  block* take_fitting_range(const miss& asked, const std::vector<heap*>& heaps, bool of_any_class);
  block* take_from_any_heap(const miss& asked, std::vector<heap*>& heaps);
  block* take_any_range(const miss& asked, const std::vector<heap*>& heaps);

  // In heap_set_limit.cpp.

  attempt allocate_at_limit(const miss& asked, status refusal);
  attempt allocate_as_last_resort(const miss& asked, status grown, bool reaper_would_wait);
  status grow_in_place_of_all(const miss& asked, const std::vector<heap*>& heaps, spared keep,
                              status refusal);
  [[nodiscard]] std::optional<shortage> is_hopeless(const miss& asked,
                                                    std::size_t work_bytes) const;
  [[nodiscard]] std::size_t returning_work_bytes(const miss& asked) const noexcept;

  device_state& device_;
  memory_kind kind_;
  memory_account& account_;
  memory_source source_;
  std::deque<member> members_;
  std::unordered_map<const block_owner*, member*> by_heap_;
  std::vector<member*> recalled_; // Since the last `lend`.
  heap* central_;                 // No caller knows of it, so it is never borrowed.
  borrowers lent_to_ = borrowers::anyone;

  // Since the last trim.
  std::size_t peak_used_bytes_ = 0; // As seen when a heap had to grow.
  replacement last_replacement_;
};

} // namespace troupe::detail
