#include "benchmarks/summary.hpp"

#include <iomanip>
#include <ostream>

namespace troupe::churn {

void summary::ReportRuns(const std::vector<Run>& runs) {
  ConsoleReporter::ReportRuns(runs);
  for (const Run& run : runs)
    if (run.aggregate_name == "median" || run.repetitions == 1)
      median_ns_[run.run_name.function_name] =
          run.GetAdjustedRealTime() / benchmark::GetTimeUnitMultiplier(run.time_unit) * 1e9;
}

void summary::Finalize() {
  std::ostream& out = GetOutputStream();
  out << "\nMedian time to free one block and allocate another:\n" << std::fixed;
  for (const auto& [name, ns] : median_ns_)
    out << "  " << std::left << std::setw(24) << name << std::right << std::setw(10)
        << std::setprecision(1) << ns << " ns\n";
  if (median_ns_.contains(cub_name) && median_ns_.contains(troupe_name))
    out << "troupe is " << std::setprecision(2) << median_ns_[cub_name] / median_ns_[troupe_name]
        << " times as fast as CUB; the target is 2.\n";
}

} // namespace troupe::churn
