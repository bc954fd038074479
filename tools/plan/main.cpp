// troupe-plan: gives buffers with known lifetimes offsets in a fixed capacity. See docs/plan.md.

#include "tools/output/failure.hpp"
#include "tools/output/output.hpp"
#include "tools/plan/buffers.hpp"
#include "tools/plan/picture.hpp"
#include "tools/table/text.hpp"
#include "troupe/error.hpp"
#include "troupe/memory_size.hpp"

#include <CLI/CLI.hpp>
#include <spdlog/fmt/fmt.h>

#include <bit>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <new>

namespace plan {
namespace {

using namespace tools;
using seconds = std::chrono::duration<double>;

/// Unlike a share of a device, a share of the peak may be over 100%.
struct room {
  std::size_t bytes = 0;
  long double percent_of_peak = 0;

  [[nodiscard]] std::size_t bytes_for(std::size_t peak) const noexcept {
    const long double share = static_cast<long double>(peak) * percent_of_peak / 100;
    return share < 0x1p64L ? bytes + static_cast<std::size_t>(share) : SIZE_MAX;
  }
};

struct options {
  std::string file;
  room capacity;
  troupe::packing_options packing;
  std::optional<std::string> csv, svg;
};

troupe::memory_size size_from(std::string_view flag, const std::string& text) {
  try {
    return troupe::memory_size::parse(text);
  } catch (const troupe::error& objection) {
    reject(0, fmt::format("{}: {}", flag, objection.what()));
  }
}

room capacity_from(const std::string& text) {
  if (!trim(text).ends_with('%'))
    return {.bytes = size_from("--capacity", text).bytes_of(0)};
  const std::string_view number = trim(trim(text).substr(0, trim(text).size() - 1));
  const char* last = number.data() + number.size();
  room wanted;
  const auto [end, problem] =
      std::from_chars(number.data(), last, wanted.percent_of_peak, std::chars_format::fixed);
  if (problem != std::errc{} || end != last ||
      number.find_first_not_of("0123456789.") != std::string_view::npos)
    reject(0, fmt::format("--capacity: {} is not a share; write it like 80% or 102.5%",
                          excerpt(text)));
  return wanted;
}

/// Prints the help and returns nothing for --help.
std::optional<options> parse_options(int argc, char** argv) {
  options chosen;
  std::string capacity;
  std::string alignment = "1";
  double time_limit = 1.5;

  CLI::App app{"Gives buffers offsets, so that two that are live together share no byte.",
               "troupe-plan"};
  app.footer("Exit codes: 0 planned, 1 out of memory, 2 bad input, 3 an output was not written.");
  app.add_option("FILE", chosen.file, "Rows of id,lower,upper,size, or - for standard input")
      ->type_name("")
      ->required();
  app.add_option("--capacity", capacity,
                 "Such as 1048576, 16MiB, or 105% of the peak of live bytes")
      ->type_name("SIZE")
      ->required();
  app.add_option("--output", chosen.csv, "Write the rows with an offset column; - prints them")
      ->type_name("CSV");
  app.add_option("--svg", chosen.svg, "Draw the plan")->type_name("FILE");
  app.add_option("--alignment", alignment, "Of every offset; a power of two (default: 1)")
      ->type_name("SIZE");
  app.add_option("--time-limit", time_limit, "For the search (default: 1.5)")->type_name("SECONDS");
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  } catch (const CLI::ParseError& mistake) {
    reject(0, std::string{mistake.what()} + "; see --help");
  }

  chosen.capacity = capacity_from(capacity);
  chosen.packing.alignment = size_from("--alignment", alignment).bytes_of(0);
  if (!std::has_single_bit(chosen.packing.alignment))
    reject(0, fmt::format("--alignment: {} is not a power of two", alignment));
  if (!(time_limit >= 0 && time_limit <= 3600))
    reject(0, fmt::format("--time-limit: {} is not from 0 to 3600 seconds", time_limit));
  chosen.packing.time_limit = std::chrono::round<std::chrono::nanoseconds>(seconds{time_limit});
  return chosen;
}

std::string summary(const tally& sum, std::size_t capacity, std::size_t peak, seconds taken) {
  const auto size = [](std::size_t bytes) {
    return fmt::format("{} ({})", bytes, troupe::format_bytes(bytes));
  };
  std::string text =
      fmt::format("buffers placed   {} of {}\nbytes placed     {} of {} ({})\n", sum.placed_count,
                  sum.count, sum.placed_bytes, sum.bytes, share(sum.placed_bytes, sum.bytes));
  if (sum.accessed != static_cast<double>(sum.bytes))
    text += fmt::format("by accesses      {}\n", share(sum.placed_accessed, sum.accessed));
  return text + fmt::format("capacity         {}\npeak live bytes  {}\nhighest end      {}\n"
                            "search time      {:.2f} s\n",
                            size(capacity), size(peak), size(sum.height), taken.count());
}

void run(const options& chosen) {
  // The outputs come first: a wrong path should not cost the time of a search.
  std::optional<output> csv = output_for(chosen.csv, chosen.file);
  std::optional<output> svg = output_for(chosen.svg, chosen.file);
  if (csv && svg && csv->clashes_with(svg->path()))
    reject(0, "--output and --svg name the same file");

  const buffers table = load_buffers(chosen.file, chosen.packing.alignment);
  const std::size_t peak = peak_live_bytes(table.items);
  const std::size_t capacity = chosen.capacity.bytes_for(peak);
  const auto start = std::chrono::steady_clock::now();
  const offsets placed = troupe::pack(table.items, capacity, chosen.packing);
  const seconds taken = std::chrono::steady_clock::now() - start;

  // Neither file is replaced until both are written.
  if (csv)
    csv->write(to_csv(table, placed));
  if (svg)
    svg->write(to_svg(table, placed, capacity));
  if (csv)
    csv->commit();
  if (svg)
    svg->commit();

  const bool printed = (csv && csv->is_standard_output()) || (svg && svg->is_standard_output());
  std::ostream& report = printed ? std::cerr : std::cout;
  if (!(report << summary({table.items, placed}, capacity, peak, taken) << std::flush))
    throw failure{exit_code::fault, 0, "cannot write the summary"};
}

int fail(exit_code code, std::string_view reason) {
  std::cerr << "troupe-plan: " << reason << '\n';
  return static_cast<int>(code);
}

} // namespace
} // namespace plan

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false); // Otherwise `std::cin` takes a read error for the end.
  tools::survive_failed_writes();
  try {
    if (const auto chosen = plan::parse_options(argc, argv))
      plan::run(*chosen);
    return 0;
  } catch (const tools::failure& why) {
    return plan::fail(why.code(), why.what());
  } catch (const std::bad_alloc&) {
    return plan::fail(tools::exit_code::out_of_memory, "out of host memory");
  } catch (const std::exception& why) {
    return plan::fail(tools::exit_code::fault, why.what());
  }
}
