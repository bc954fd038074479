#include "tenant.hpp"

namespace troupe_torch {

const troupe_budget* tenant::budget_on(DeviceIndex index, troupe_device* device) {
  std::atomic<troupe_budget*>& slot = budgets_.at(static_cast<std::size_t>(index));
  troupe_budget* known = slot;
  if (known != nullptr)
    return known;

  troupe_stats now{};
  std::size_t bytes = 0;
  troupe_budget* made = nullptr;
  check(troupe_get_stats(device, &now, sizeof now));
  check(troupe_parse_size(limit_.c_str(), now.limit_bytes, &bytes));
  check(troupe_make_budget(device, name_.c_str(), bytes, &made));
  if (slot.compare_exchange_strong(known, made))
    return made;
  troupe_drop_budget(made);
  return known;
}

troupe_status allocate_block(DeviceIndex index, troupe_device* device, std::size_t bytes,
                             cudaStream_t stream, bool external, void*& pointer) {
  tenant* const charged = tenant::current;
  const troupe_allocation_options options{
      alignment, charged != nullptr ? charged->budget_on(index, device) : nullptr,
      external ? 1 : 0};
  return troupe_allocate_with(device, bytes, stream, &options, sizeof options, &pointer);
}

bool exceeds_budget(DeviceIndex index, troupe_device* device, std::size_t bytes) {
  troupe_budget_stats own{};
  if (tenant::current != nullptr)
    check(troupe_get_budget_stats(tenant::current->budget_on(index, device), &own, sizeof own));
  return tenant::current != nullptr && bytes > own.limit_bytes;
}

} // namespace troupe_torch
