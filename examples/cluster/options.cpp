#include "examples/cluster/options.hpp"

#include "examples/cluster/rotate.hpp"
#include "troupe/error.hpp"

#include <CLI/CLI.hpp>

#include <charconv>
#include <iostream>

namespace cluster {
namespace {

constexpr std::size_t max_job_bytes = std::size_t{1} << 30;
constexpr std::size_t least_client_bytes = 4096;

/// An option whose text `take` reads. If that throws, the option gets the blame.
template <class Take>
CLI::Option* add(CLI::App& app, const std::string& name, const char* type, const char* help,
                 Take take) {
  const auto take_all = [name, take](const CLI::results_t& given) {
    try {
      std::ranges::for_each(given, take);
    } catch (const std::exception& objection) {
      throw CLI::ValidationError{name, objection.what()};
    }
    return true;
  };
  return app.add_option(name, take_all, help)->type_name(type);
}

std::size_t number_in(const std::string& text, std::size_t least, std::size_t most) {
  std::size_t number = 0;
  const char* last = text.data() + text.size();
  const auto [end, failure] = std::from_chars(text.data(), last, number);
  if (failure != std::errc{} || end != last || number < least || number > most)
    throw std::invalid_argument{'"' + text + "\" is not a whole number from " +
                                std::to_string(least) + " to " + std::to_string(most)};
  return number;
}

template <class Number>
auto into(Number& target, std::size_t least, std::size_t most) {
  return [&target, least, most](const std::string& text) {
    target = static_cast<Number>(number_in(text, least, most));
  };
}

endpoint parse_endpoint(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0)
    throw std::invalid_argument{'"' + text + "\" is not HOST:PORT"};
  const bool bracketed = text.front() == '[' && text[colon - 1] == ']';
  return {bracketed ? text.substr(1, colon - 2) : text.substr(0, colon),
          static_cast<std::uint16_t>(number_in(text.substr(colon + 1), 1, 65535))};
}

void add_common(CLI::App& app, common_options& chosen) {
  chosen.settings = troupe::config::from_env();
  add(app, "--device", "D", "A device of this machine, such as cpu or cuda:0. Repeat it for more",
      [&](const std::string& text) {
        const std::string name = to_string(troupe::place::parse(text));
        if (std::ranges::count(chosen.devices, name) == 0)
          chosen.devices.push_back(name);
      })
      ->take_all();
  add(app, "--limit", "SIZE", "The most memory to reserve on each, such as 512MiB or 80%",
      [&](const std::string& text) {
        chosen.settings.limit = troupe::memory_size::parse(text);
        chosen.settings.limits.clear();
      });
  add(app, "--streams", "N", "How many jobs each runs at once (2)", into(chosen.streams, 1, 256));
  add(app, "--patience", "MS", "A peer that is silent for this long is lost (10000)",
      into(chosen.network.patience, 100, 3'600'000));

  const auto file = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)
        ->type_name("PEM")
        ->check(CLI::ExistingFile.description(""));
  };
  auto* certificate = file("--cert", chosen.network.certificate, "This end's certificate, for TLS");
  auto* key = file("--key", chosen.network.key, "Its private key, with no passphrase");
  auto* authority = file("--ca", chosen.network.authority, "Who must have signed the other end's");
  certificate->needs(key, authority);
  key->needs(certificate);
  authority->needs(certificate);
}

bool parse(CLI::App& app, std::span<char* const> arguments) try {
  app.parse(static_cast<int>(arguments.size()), arguments.data());
  return true;
} catch (const CLI::CallForHelp&) {
  std::cout << app.help();
  return false;
} catch (const CLI::ParseError& mistake) {
  throw std::invalid_argument{std::string{mistake.what()} + "; see --help"};
}

} // namespace

std::optional<node_options> parse_node_options(std::span<char* const> arguments) {
  node_options chosen;
  CLI::App app{"Publishes this machine's devices to CAF actors in other processes.", "troupe-node"};
  app.add_option("--host", chosen.listen.host, "Any but loopback needs TLS (127.0.0.1)")
      ->type_name("IP");
  add(app, "--port", "N", "0 picks a free one (7600)", into(chosen.listen.port, 0, 65535));
  add(app, "--client-limit", "SIZE", "What each client actor may hold of a device (50%)",
      [&](const std::string& text) {
        chosen.client_limit = troupe::memory_size::parse(text);
        if (chosen.client_limit.bytes_of(SIZE_MAX) < least_client_bytes)
          throw std::invalid_argument{'"' + text +
                                      "\" is under 4 KiB; write it like 50% or 512MiB"};
      });
  add_common(app, chosen);
  return parse(app, arguments) ? std::optional{chosen} : std::nullopt;
}

std::optional<schedule_options> parse_schedule_options(std::span<char* const> arguments) {
  schedule_options chosen;
  CLI::App app{"Spreads a batch of jobs over local and remote devices, and checks each result.",
               "troupe-schedule"};
  app.footer("With no --node or --device, it uses TROUPE_DEVICE, or else the CPU.\n"
             "Exit codes: 0 every result was right, 1 some job failed, 2 bad input or no device.");
  add(app, "--node", "HOST:PORT", "A troupe-node. Repeat it for more",
      [&](const std::string& text) { chosen.nodes.push_back(parse_endpoint(text)); })
      ->take_all();
  add(app, "--jobs", "N", "How many (100)", into(chosen.jobs, 0, 1'000'000'000));
  add(app, "--size", "SIZE", "Of each one's input, and of its output (64KiB)",
      [&](const std::string& text) {
        if (text.find('%') != std::string::npos)
          throw std::invalid_argument{"a job's size is in bytes, not a share"};
        chosen.job_bytes = troupe::memory_size::parse(text).bytes_of(0);
        if (chosen.job_bytes > max_job_bytes)
          throw std::invalid_argument{"the most is " + troupe::format_bytes(max_job_bytes)};
      });
  add(app, "--wait", "MS", "How long each holds its stream (0)",
      into(chosen.wait_ms, 0, max_wait_ms));
  add(app, "--at-once", "N", "The most jobs under way (1024)", into(chosen.at_once, 1, 65536));
  app.add_flag("--verbose", chosen.verbose, "Print a line for each job");
  add_common(app, chosen);
  return parse(app, arguments) ? std::optional{chosen} : std::nullopt;
}

} // namespace cluster
