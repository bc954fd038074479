#pragma once

// Each contender is a program that runs one case, named on its command line, and prints its
// figures. The cases are in the folder `cases`.

#include "tools/replay/trace.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace contest {

using clock = std::chrono::steady_clock;
using figures = std::map<std::string, double>;

inline constexpr std::size_t mib = std::size_t{1} << 20U;
inline constexpr std::size_t gib = std::size_t{1} << 30U;

inline double in_mib(std::size_t bytes) {
  return static_cast<double>(bytes) / mib;
}

/// Both sets of figures.
inline figures operator+(figures first, figures second) {
  first.merge(second);
  return first;
}

using logs = std::map<std::string, replay::trace>;

struct settings {
  /// Reads the logs, and names each after its file.
  [[nodiscard]] logs traces() const;

  std::string name;       ///< Of the case.
  clock::duration length; ///< Of each timed stretch, at least.
  std::vector<std::string> paths;
};

/// In how many of the benchmark's rounds a case is played.
enum class rounds { all, few, one };

struct test_case {
  std::function<figures(const settings&)> play;
  rounds played_in = rounds::all;
};

using cases = std::map<std::string, test_case>;

/// For `PROGRAM CASE MILLISECONDS [TRACE...]`. With no arguments, it lists the cases.
int run(int count, char** words, const cases& known);

/// Thrown by a contender that is out of memory.
struct does_not_fit : std::runtime_error {
  does_not_fit() : std::runtime_error{"the device is out of memory"} {}
};

/// Thrown by a contender that cannot be set up as a case asks. The case then has no figures.
struct sits_out {};

/// The figures of `play`, or one that says that it did not fit.
figures if_it_fits(const settings& given, const std::function<figures()>& play);

/// Throws unless a case went as it was meant to.
void require(bool condition, const char* otherwise);

} // namespace contest
