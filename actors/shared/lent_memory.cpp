#include "actors/shared/lent_memory.hpp"

#include "actors/shared/runtime_state.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {

void lent_memory::lend(const block& live) {
  if (!device_.admit_caller())
    throw shut_down_error();
  if (std::byte* start = live.memory.begin)
    nofail([&] { blocks_.insert(start, start); });
  [[maybe_unused]] const bool entered = loans_.enter();
  assert(entered);
  device_.see_caller_out();
}

void lent_memory::take_back(const block& lent) noexcept {
  if (device_.runtime.is_inherited())
    return;
  if (device_.admit_caller()) {
    blocks_.take(lent.memory.begin);
    device_.see_caller_out();
  }
  if (loans_.leave())
    free_kept();
}

void lent_memory::take_back_pointer(void* pointer) noexcept {
  if (pointers_.take(pointer) && loans_.leave())
    free_kept();
}

void lent_memory::count_loans() {
  blocks_.for_each([this](std::byte* start) { starts_.push_back(start); });
  device_.main_memory.heaps.for_each([this](const shared_heap& each) {
    for (const auto& [pointer, allocated] : each.pointers()) {
      starts_.push_back(allocated->memory.begin);
      if (loans_.enter())
        pointers_.insert(pointer, true);
    }
  });
  std::ranges::sort(starts_);
  keeps_all_live_ = device_.runtime.keeps_live_memory.is_set() && loans_.enter();
}

void lent_memory::find_loans(const heap& closing) {
  if (starts_.empty() && !keeps_all_live_)
    return;
  std::vector<snapshot::segment> runs;
  closing.describe(runs);
  for (const snapshot::segment& run : runs)
    for (const snapshot::piece& each : run.pieces)
      if (is_lent(each))
        lent_.emplace(each.memory.end, each.memory.begin);
}

void lent_memory::find_loan(extent live) {
  if (is_lent({live, live.size(), snapshot::piece::live, block_purpose::paged}))
    lent_.emplace(live.end, live.begin);
}

bool lent_memory::take_over(const holding& held) {
  const auto first = lent_.upper_bound(held.memory.begin);
  if (first == lent_.end() || first->second >= held.memory.end)
    return false;
  kept_.push_back(held);
  return true;
}

void lent_memory::close() noexcept {
  if (loans_.close())
    free_kept();
}

// A block in fast memory starts inside the heap's.
bool lent_memory::is_lent(const snapshot::piece& part) const noexcept {
  const auto first = std::ranges::lower_bound(starts_, part.memory.begin);
  return part.state == snapshot::piece::live &&
         (keeps_all_live_ || (first != starts_.end() && *first < part.memory.end));
}

void lent_memory::free(const holding& held) {
  const auto [form, kind, memory] = held;
  driver& gpu = *device_.driver;
  if (form == holding::addresses)
    return device_.gave_back(gpu.virtual_memory()->unreserve(memory.begin, memory.size()),
                             "addresses");
  device_.gave_back(form == holding::mapping
                        ? gpu.virtual_memory()->unmap(memory.begin, memory.size())
                        : gpu.free(kind, memory.begin),
                    "memory");
  device_.account(kind).given_to_driver(memory.size());
}

void lent_memory::free_kept() noexcept {
  const std::vector<holding> doomed = std::move(kept_);
  driver& gpu = *device_.driver;
  const runtime_state& runtime = device_.runtime;
  if (doomed.empty() || runtime.is_inherited() ||
      (gpu.traits().asynchronous && runtime.keeps_live_memory.is_set()))
    return;
  runtime.log.guard("freeing lent memory", [&] {
    int former = 0;
    if (!gpu.enter(former))
      return;
    // No stream is left to follow the borrowers' work, and unmapping would not wait for it.
    if (gpu.traits().asynchronous && device_.virtual_memory)
      (void)gpu.wait_for_device();
    for (const holding& each : doomed)
      free(each);
    gpu.leave(former);
  });
}

} // namespace troupe::detail
