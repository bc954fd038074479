#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <vector>

namespace troupe::churn {

// The names of the benchmarks.
inline constexpr const char* cub_name = "cub";
inline constexpr const char* troupe_name = "troupe";
inline constexpr const char* messages_name = "troupe_without_shortcut";

/// Prints Google Benchmark's usual table, and after it the medians and their ratio.
class summary final : public benchmark::ConsoleReporter {
public:
  summary() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;

private:
  std::map<std::string, double> median_ns_;
};

} // namespace troupe::churn
