#include "actors/shared/shared_heap.hpp"

#include "actors/shared/charge.hpp"
#include "actors/shared/drop.hpp"
#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

/// Enough to outlast a borrower that is running, which holds the heap for tens of nanoseconds.
constexpr int tries = 32;

/// Without caching, the device actor must hear of every block that comes back.
bool lends_heaps(const device_state& device) noexcept {
  return device.runtime.settings.shortcut && device.runtime.settings.caching;
}

void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

} // namespace

class shared_heap::loan {
public:
  explicit loan(shared_heap& slot, bool for_carve_out = false) noexcept
      : slot_(slot.try_borrow(for_carve_out) ? &slot : nullptr) {}
  loan(const loan&) = delete;
  loan& operator=(const loan&) = delete;

  ~loan() {
    if (slot_ != nullptr)
      slot_->put_back();
  }

  explicit operator bool() const noexcept { return slot_ != nullptr; }

private:
  shared_heap* slot_;
};

shared_heap::shared_heap(device_state& device, memory_kind kind, reuse_rule rule,
                         detail::timeline* timeline, heap_layout layout)
    : block_owner(device, kind, rule, timeline), recorder(device.runtime.recorder.get()),
      word_(lends_heaps(device) ? 0 : recalled),
      heap_(layout, this, timeline != nullptr ? &timeline->finished : nullptr) {}

[[gnu::flatten]] block* shared_heap::try_allocate(std::size_t bytes, block_purpose purpose,
                                                  charge_target charged, std::size_t padding) {
  if (bytes > free_bins::max_bytes)
    return nullptr;
  const budget_state* budget = charged.budget;
  const std::size_t size = round_up(bytes, granule);
  const bool entitled =
      budget != nullptr && size != 0 && pool == nullptr && budget->is_entitled_to(size);
  const loan held{*this, entitled};
  if (!held)
    return nullptr;
  take_returns();
  block* allocated =
      budget == nullptr ? heap_.allocate(size) : try_allocate_charged(size, charged, entitled);
  if (allocated == nullptr)
    return nullptr;
  allocated->requested_bytes = bytes - padding;
  hand_out(*allocated, purpose);
  if (recorder != nullptr)
    recorder->allocated(*allocated, this_thread_id());
  return allocated;
}

// Charged during the loan, so that a device actor with every heap sees both changes or neither.
// Past its guaranteed share a budget takes from the cache, but its carve-out must count the block.
block* shared_heap::try_allocate_charged(std::size_t bytes, charge_target charged, bool entitled) {
  const budget_state& budget = *charged.budget;
  const bool counted =
      entitled || (budget.guaranteed_bytes.get() != 0 && bytes != 0 && pool == nullptr);
  partition* own = counted ? heap_.partition_of(*budget.carve_out) : nullptr;
  if (counted && own == nullptr)
    return nullptr;
  block* allocated = entitled ? heap_.allocate(*own, bytes) : heap_.allocate(bytes);
  if (allocated == nullptr)
    return nullptr;
  if (!try_charge(charged, {&allocated, 1})) {
    heap_.free(*allocated);
    return nullptr;
  }
  if (counted && !entitled)
    heap_.set_aside(*allocated, *own);
  return allocated;
}

[[gnu::flatten]] void shared_heap::free(block& reusable) noexcept {
  const partition* own = reusable.partition;
  if (const loan held{*this, own != nullptr};
      held && (own == nullptr || !own->whole->returns_matter() ||
               (word_.load(std::memory_order_relaxed) & carve_outs_only) == 0))
    return take_back(reusable);
  free_by_list(reusable);
}

// The refund comes first, or the memory could go to a later waiter of another budget. One that the
// refund wakes must then see that the memory is on its way.
void shared_heap::refund_and_free(block& reusable) noexcept {
  if (reusable.budget->will_notify())
    return free_by_list(reusable);
  refund(reusable);
  free(reusable);
}

[[gnu::noinline]] void shared_heap::free_by_list(block& reusable) noexcept {
  // Once the block is in the list, nothing else makes a shutdown keep the state for us.
  const auto alive = device.runtime.shared_from_this();
  note_leaving(reusable.memory.size());
  refund(reusable);
  if (!hand_back(reusable))
    device.runtime.orphan_dropped();
}

bool shared_heap::hand_back(block& reusable) noexcept {
  const auto pushed = returns_.push(reusable);
  if (pushed == return_list::push_result::notify)
    device.actor.send(memory_freed{kind});
  return pushed != return_list::push_result::closed;
}

void shared_heap::release(block& dropped) noexcept {
  dropped.usage.reset();
  drop(dropped);
}

bool shared_heap::try_claim(void* pointer, block*& found) noexcept {
  const loan held{*this, /*for_carve_out=*/true}; // Whoever asks, since it moves no memory.
  if (held)
    found = claim(pointer);
  return static_cast<bool>(held);
}

heap* shared_heap::recall() noexcept {
  if ((word_.fetch_or(recalled, std::memory_order_acq_rel) & borrowed) != 0)
    return nullptr;
  take_returns();
  publish();
  return &heap_;
}

void shared_heap::watch_returns() noexcept {
  assert((word_ & ~carve_outs_only) == recalled);
  returns_.take_and_watch([this](block& returned) { take_returned(returned); });
}

// Whoever takes a block from the list has ended the watch first, so the figures cannot mislead.
bool shared_heap::has_nothing_to_spare() const noexcept {
  return timeline != nullptr && (word_ & ~borrowed) == carve_outs_only &&
         taken_bytes() == held_bytes() && is_watched();
}

void shared_heap::publish_recalled() noexcept {
  // Only the device actor changes the word from this value, so the heap is ours.
  if ((word_.load(std::memory_order_acquire) & ~carve_outs_only) == recalled) {
    publish();
    set_aside_bytes.set(set_aside_ ? heap_.held_bytes() : 0);
  }
}

void shared_heap::lend(borrowers to) noexcept {
  publish_recalled();
  if (!lends_heaps(device))
    return;
  if (to == borrowers::carve_outs)
    word_.fetch_or(carve_outs_only, std::memory_order_relaxed);
  word_.fetch_and(to == borrowers::anyone ? borrowed : ~recalled, std::memory_order_release);
}

void shared_heap::hand_out(block& allocated, block_purpose purpose) {
  assert(word_ != 0); // Someone holds it.
  allocated.purpose = purpose;
  if (purpose == block_purpose::pointer)
    by_pointer_.emplace(allocated.memory.begin, &allocated);
  else if (purpose == block_purpose::work)
    of(allocated).work_bytes_.add(allocated.memory.size());
}

block* shared_heap::claim(void* pointer) noexcept {
  const auto entry = by_pointer_.extract(pointer);
  return entry ? entry.mapped() : nullptr;
}

std::size_t shared_heap::close() noexcept {
  returns_.close([this](block& returned) { take_returned(returned); });
  used_bytes_ = taken_bytes_ = 0;
  set_aside_bytes.set(0);
  return heap_.used_blocks() - by_pointer_.size();
}

bool shared_heap::try_borrow(bool for_carve_out) noexcept {
  const unsigned barred = for_carve_out ? recalled : recalled | carve_outs_only;
  for (int left = tries; left > 0; --left, relax()) {
    unsigned word = word_.load(std::memory_order_relaxed);
    if ((word & barred) != 0)
      break;
    if ((word & borrowed) == 0 &&
        word_.compare_exchange_weak(word, word | borrowed, std::memory_order_acquire))
      return true;
  }
  return false;
}

void shared_heap::put_back() noexcept {
  publish();
  for (unsigned word = word_.load(std::memory_order_relaxed); (word & recalled) == 0;)
    if (word_.compare_exchange_weak(word, word & ~borrowed, std::memory_order_release))
      return;

  // A shutdown may be waiting for just this heap, and would not wait for the rest of the send.
  const auto alive = device.runtime.shared_from_this();
  word_.fetch_and(~borrowed, std::memory_order_release);
  device.actor.send(heap_returned{});
}

void shared_heap::take_back(block& reusable) noexcept {
  assert(word_ != 0); // Someone holds it.
  if (reusable.purpose == block_purpose::work)
    work_bytes_.subtract(reusable.memory.size());
  if (recorder != nullptr)
    recorder->add(event::returned{this, reusable.memory.begin});
  reusable.pending.clear();
  heap_.free(reusable);
}

void shared_heap::take_returned(block& returned) noexcept {
  const std::size_t bytes = returned.memory.size();
  take_back(returned);
  publish();
  dropped_bytes_ -= bytes;
}

void shared_heap::take_returns() noexcept {
  returns_.take([this](block& returned) { take_returned(returned); });
}

void shared_heap::publish() noexcept {
  used_bytes_.store(heap_.used_bytes(), std::memory_order_relaxed);
  taken_bytes_.store(heap_.taken_bytes(), std::memory_order_relaxed);
  allocations_.store(heap_.allocations(), std::memory_order_relaxed);
}

} // namespace troupe::detail
