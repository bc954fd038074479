#include "actors/shared/memory_account.hpp"

#include <algorithm>

namespace troupe::detail {

memory_stats memory_account::snapshot() const noexcept {
  const auto less = [](std::size_t whole, std::size_t part) {
    return whole - std::min(whole, part);
  };
  memory_stats now{.limit_bytes = limit_bytes(),
                   .reserved_bytes = reserved_bytes(),
                   .peak_reserved_bytes = peak_bytes_.get(),
                   .live_bytes = paged_bytes.get(),
                   .pending_bytes = pending_bytes_,
                   .pending_blocks = pending_blocks_,
                   .promised_bytes =
                       static_cast<std::size_t>(std::max<std::ptrdiff_t>(promised_bytes.get(), 0)),
                   .guaranteed_bytes = published.guaranteed_bytes.get(),
                   .waiters = published.waiters.get(),
                   .driver_calls = published.driver_calls.get()};
  heaps.for_each([&](const shared_heap& heap) {
    const std::size_t live = heap.live_bytes();
    now.live_bytes += live;
    now.graph_bytes += less(heap.set_aside_bytes.get(), live);
  });
  now.cached_bytes = less(now.reserved_bytes, now.live_bytes + now.pending_bytes + now.graph_bytes);
  return now;
}

std::size_t memory_account::kept_bytes() const noexcept {
  std::size_t bytes = paged_bytes.get();
  heaps.for_each([&](const shared_heap& heap) { bytes += heap.kept_bytes(); });
  return bytes;
}

// Read twice, since growth between the first read and the store would otherwise be lost.
void memory_account::reset_peak() noexcept {
  peak_bytes_.set(reserved_bytes());
  peak_bytes_.raise_to(reserved_bytes());
}

} // namespace troupe::detail
