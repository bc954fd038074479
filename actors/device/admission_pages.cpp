// Counting the pager's pages, and giving them the heaps' idle memory.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/shared/runtime_state.hpp"

#include <algorithm>

namespace troupe::detail {

void admission::paging_changed() noexcept {
  memory_changed();
  queue_.resume_all();
}

void admission::pages_charged(budget_state* budget, std::size_t bytes) noexcept {
  account_.paged_bytes.add(bytes);
  device_.runtime.record(event::pages_resized{&device_, static_cast<std::ptrdiff_t>(bytes)});
  if (budget == nullptr)
    return;
  budget->live_bytes.add(bytes);
  budget->paged_bytes += bytes;
  resize_carve_out(*budget);
}

void admission::pages_refunded(budget_state* budget, std::size_t bytes,
                               bool were_returning) noexcept {
  account_.paged_bytes.subtract(bytes);
  device_.runtime.record(event::pages_resized{&device_, -static_cast<std::ptrdiff_t>(bytes)});
  pager_->note_room_freed();
  if (budget == nullptr)
    return;
  budget->paged_bytes -= bytes;
  resize_carve_out(*budget);
  if (were_returning)
    return budget->refund_returning(bytes);
  budget->live_bytes.subtract(bytes);
  budget->refund(bytes);
}

void admission::shrink_grant(std::uint64_t number, std::size_t bytes) noexcept {
  if (number == 0)
    return;
  grant_log::grant logged = grants_.remove(number);
  logged.bytes -= bytes;
  if (logged.bytes != 0)
    grants_.add(number, logged);
}

// A carve-out's budget gives up as much as it is to be charged. That may free no whole mapping, and
// then it offers all that it has. It takes back what is left at the next `settle`.
std::optional<std::size_t> admission::shed_for_pages(page_charges charges, std::size_t bytes) {
  const auto is_entitled = [](const auto& each) { return each.first->is_entitled_to(each.second); };
  const auto has_carve_out = [this](const auto& each) { return carve_outs_.has(each.first); };
  const bool goes_first = !charges.empty() && std::ranges::all_of(charges, is_entitled);
  const auto shed = [&]() -> std::optional<std::size_t> {
    if (!carve_outs_.settle())
      return std::nullopt;
    return memory_.shed(bytes + (goes_first ? 0 : carve_outs_.missing_bytes()));
  };
  if (std::ranges::none_of(charges, has_carve_out))
    return memory_.shed(bytes + carve_outs_.missing_bytes());

  for (const auto& [budget, charge] : charges)
    resize_carve_out(*budget, charge);
  std::optional<std::size_t> short_bytes = shed();
  if (short_bytes.value_or(0) != 0 && goes_first) {
    for (const auto& [budget, charge] : charges)
      resize_carve_out(*budget, max_limit);
    short_bytes = shed();
  }
  for (const auto& [budget, charge] : charges)
    resize_carve_out(*budget);
  return short_bytes;
}

bool admission::shed_all() {
  const auto heaps = memory_.recall_spare();
  if (heaps)
    memory_.trim(*heaps);
  return heaps.has_value();
}

bool admission::has_plenty(std::size_t bytes) const noexcept {
  return !is_short() && memory_.source().has_plenty(bytes);
}

bool admission::is_held_by_queued_work(const budget_state* scope, std::size_t bytes) {
  const std::size_t evictable = pager_->evictable_bytes(scope);
  const std::size_t uncleared = device_.paging.uncleared_bytes.get();
  if (scope != nullptr) {
    const std::size_t held = scope->returning_bytes.get() + uncleared;
    return held != 0 && bytes <= held + evictable;
  }
  const std::size_t pages = pager_->sparse().returning_bytes() + uncleared;
  const memory_stats now = account_.snapshot();
  return (pages != 0 || memory_.is_any_busy()) &&
         bytes <= pages + now.pending_bytes + now.cached_bytes + evictable;
}

} // namespace troupe::detail
