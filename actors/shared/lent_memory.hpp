#pragma once

#include "actors/heap/heap.hpp"
#include "actors/sync/gate.hpp"
#include "actors/sync/pointer_table.hpp"
#include "devices/driver.hpp"

#include <cstddef>
#include <map>
#include <vector>

namespace troupe::detail {

/// A device's memory that containers and other libraries know only by its address. Nothing can tell
/// them of a shutdown, so that leaves the mappings or segments under it, and the last return frees
/// those. Failing that, they go with the runtime's state, when nobody is left to return anything.
///
/// Each loan is inside `loans_`, which the shutdown closes. Callers change `blocks_` only while the
/// device admits them, and the device actor reads it only once it admits none.
class lent_memory {
public:
  /// Something that the driver takes back in one call.
  struct holding {
    enum { segment, mapping, addresses } form;
    memory_kind kind;
    extent memory;
  };

  explicit lent_memory(device_state& device) noexcept : device_(device) {}
  lent_memory(const lent_memory&) = delete;
  lent_memory& operator=(const lent_memory&) = delete;
  ~lent_memory() { free_kept(); }

  // For any thread that owns the block. It may be lent several times at once.

  /// Throws `shut_down` if its memory may have gone.
  void lend(const block& live);
  void take_back(const block& lent) noexcept;

  /// What an `allocator` hands out is lent from the start, and the heaps know it until they close.
  /// This is for a free that comes after that. Any thread may call it.
  void take_back_pointer(void* pointer) noexcept;

  // For the device actor, in this order, as it closes the heaps. @pre It holds them all.

  void count_loans();

  /// Finds the blocks of one heap that are on loan.
  void find_loans(const heap& closing);

  /// The same for live memory that is in no heap.
  void find_loan(extent live);

  /// Returns whether a loan lies on it. It is then this object's to free.
  /// @pre Mappings come before the addresses that they lie in.
  [[nodiscard]] bool take_over(const holding& held);

  void close() noexcept;

private:
  [[nodiscard]] bool is_lent(const snapshot::piece& part) const noexcept;
  void free(const holding& held);
  void free_kept() noexcept;

  device_state& device_;
  gate loans_{true};
  pointer_table<std::byte*> blocks_; // By their starts.
  pointer_table<bool> pointers_;

  // The device actor's until `close`, and then the last borrower's.
  std::vector<std::byte*> starts_; // Sorted.
  bool keeps_all_live_ = false;
  std::map<std::byte*, std::byte*> lent_; // From the end of each block to its start.
  std::vector<holding> kept_;
};

} // namespace troupe::detail
