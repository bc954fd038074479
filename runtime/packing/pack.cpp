#include "runtime/packing/solver.hpp"
#include "troupe/error.hpp"
#include "troupe/packing.hpp"

#include <spdlog/fmt/fmt.h>

#include <bit>

namespace troupe {
namespace {

void check_arguments(std::span<const packing_item> items, const packing_options& options) {
  if (!std::has_single_bit(options.alignment))
    throw error{errc::invalid_argument,
                fmt::format("pack: the alignment {} is not a power of two", options.alignment)};
  for (std::size_t index = 0; index < items.size(); ++index)
    if (items[index].upper < items[index].lower)
      throw error{errc::invalid_argument,
                  fmt::format("pack: item {} ends before it begins", index)};
}

} // namespace

std::vector<std::optional<std::size_t>> pack(std::span<const packing_item> items,
                                             std::size_t capacity, const packing_options& options) {
  using namespace detail::packing;
  check_arguments(items, options);

  search_limit work{options};
  random_source random;
  const std::vector<problem> problems = split(items, capacity, options.alignment);
  std::vector<solver> solvers;
  solvers.reserve(problems.size());
  for (const problem& each : problems)
    solvers.emplace_back(each, work, random);

  for (bool searching = true; searching;) {
    searching = false;
    for (solver& each : solvers) {
      if (!work.spend(1) || each.finished())
        continue;
      each.improve();
      searching = true;
    }
  }

  std::vector<std::optional<std::size_t>> result(items.size());
  for (std::size_t index = 0; index < items.size(); ++index)
    if (!takes_room(items[index]) && items[index].bytes <= capacity)
      result[index] = 0;
  for (std::size_t each = 0; each < problems.size(); ++each) {
    const layout& offsets = solvers[each].offsets();
    for (std::size_t index = 0; index < offsets.size(); ++index)
      if (offsets[index] != left_out)
        result[problems[each].pieces[index].item] = offsets[index] * options.alignment;
  }
  return result;
}

} // namespace troupe
