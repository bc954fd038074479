// troupe-replay: runs an allocation log and tells how much memory it needs. See docs/replay.md.

#include "tools/output/failure.hpp"
#include "tools/output/output.hpp"
#include "tools/replay/options.hpp"
#include "tools/replay/picture.hpp"
#include "tools/replay/report.hpp"
#include "tools/replay/session.hpp"
#include "troupe/error.hpp"

#include <filesystem>
#include <iostream>
#include <new>

namespace replay {
namespace {

using namespace tools;

/// A replay that fails is drawn as far as it got.
void draw(const options& chosen, const report& result, output& plot) {
  const std::string name = chosen.file == "-"
                               ? "standard input"
                               : std::filesystem::path{chosen.file}.filename().string();
  plot.write(to_svg(result, name));
  plot.commit();
}

exit_code exit_code_for(const troupe::error& why) {
  if (why.code() == troupe::errc::invalid_argument || why.code() == troupe::errc::no_such_device)
    return exit_code::bad_input;
  return why.code() == troupe::errc::out_of_memory ? exit_code::out_of_memory : exit_code::fault;
}

exit_code print(const report& result, bool json, std::ostream& to) {
  if (result.error)
    std::cerr << to_error_text(result);
  if (json)
    to << to_json(result);
  else if (!result.error)
    to << to_text(result);

  if (!to.flush()) {
    std::cerr << "troupe-replay: cannot write the report\n";
    return exit_code::fault;
  }
  return result.error ? result.error->code() : exit_code::success;
}

exit_code run_program(std::span<char* const> arguments) {
  report result;
  const bool json = asks_for_json(arguments);
  bool plot_is_printed = false;
  try {
    const std::optional<options> chosen = parse_options(arguments);
    if (!chosen)
      return exit_code::success;
    std::optional<output> plot = output_for(chosen->plot, chosen->file);
    plot_is_printed = plot && plot->is_standard_output();
    if (plot_is_printed && json)
      reject(0, "--plot and --json cannot both go to standard output");
    run_session(*chosen, result);
    if (plot)
      draw(*chosen, result, *plot);
  } catch (const failure& why) {
    result.error = why;
  } catch (const troupe::error& why) {
    result.error.emplace(exit_code_for(why), 0, why.what());
  } catch (const std::bad_alloc&) {
    result.error.emplace(exit_code::out_of_memory, 0, "out of host memory");
  } catch (const std::exception& why) {
    result.error.emplace(exit_code::fault, 0, why.what());
  }
  return print(result, json, plot_is_printed && !json ? std::cerr : std::cout);
}

} // namespace
} // namespace replay

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false); // Otherwise `std::cin` takes a read error for the end.
  tools::survive_failed_writes();
  return static_cast<int>(replay::run_program({argv, static_cast<std::size_t>(argc)}));
}
