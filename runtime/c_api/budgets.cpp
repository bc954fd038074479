// The functions of troupe.h that make and change budgets.

#include "troupe/troupe.h"

#include "runtime/c_api/arguments.hpp"
#include "runtime/c_api/process_runtime.hpp"
#include "runtime/c_api/status.hpp"

using namespace troupe;
using namespace troupe::detail;

troupe_status troupe_make_budget(troupe_device* device, const char* name, size_t bytes,
                                 troupe_budget** budget) {
  return troupe_make_budget_with(device, name, bytes, nullptr, 0, budget);
}

troupe_status troupe_make_budget_with(troupe_device* device, const char* name, size_t bytes,
                                      const troupe_budget_options* options, size_t options_bytes,
                                      troupe_budget** budget) {
  return guarded([&] {
    require(budget, "budget") = nullptr;
    const budget_options given{.guaranteed = copy_in(options, options_bytes).guaranteed_bytes};
    *budget = new troupe_budget{
        require(device, "device").handle().make_budget(&require(name, "name"), bytes, given)};
  });
}

troupe_status troupe_set_budget_limit(const troupe_budget* budget, size_t bytes,
                                      const size_t* guaranteed_bytes) {
  return guarded([&] {
    const troupe::budget& changed = require(budget, "budget").handle;
    if (guaranteed_bytes != nullptr)
      changed.set_limit(bytes, *guaranteed_bytes);
    else
      changed.set_limit(bytes);
  });
}

void troupe_drop_budget(troupe_budget* budget) {
  delete budget;
}

troupe_status troupe_get_budget_stats(const troupe_budget* budget, troupe_budget_stats* stats,
                                      size_t stats_bytes) {
  return guarded([&] {
    const budget_stats now = require(budget, "budget").handle.stats();
    copy_out(
        {now.limit_bytes, now.used_bytes, now.peak_used_bytes, now.waiters, now.guaranteed_bytes},
        require(stats, "stats"), stats_bytes);
  });
}
