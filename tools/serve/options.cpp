#include "tools/serve/options.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <filesystem>
#include <thread>

namespace serve {
namespace {

/// The built-in model is known to treat each row separately. Of a file, only its author knows.
constexpr std::size_t built_in_max_batch = 32;

/// Adds an option whose text troupe reads.
template <class Read>
CLI::Option* add_setting(CLI::App& app, const char* flag, const char* help, Read read) {
  const auto blame_flag = [=](const std::string& text) {
    try {
      read(text);
    } catch (const troupe::error& objection) {
      throw CLI::ValidationError{flag, objection.what()};
    }
  };
  return app.add_option_function<std::string>(flag, blame_flag, help);
}

} // namespace

std::optional<options> parse_options(int count, const char* const* arguments) {
  options chosen;
  chosen.runtime = troupe::config::from_env();
  chosen.streams = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  auto timeout_ms = static_cast<std::size_t>(chosen.timeout.count());
  auto exit_timeout_ms = static_cast<std::size_t>(chosen.exit_timeout.count());
  const auto from_one_to = [](std::size_t most) { return CLI::Range(std::size_t{1}, most, ""); };

  CLI::App app{"Serves one model over the HTTP form of the Open Inference Protocol.",
               "troupe-serve"};
  app.footer("Other settings come from the TROUPE_* environment variables.");
  app.option_defaults()->always_capture_default();
  CLI::Option* model =
      app.add_option("--model", chosen.model_file, "An ONNX file, in place of the built-in model")
          ->type_name("FILE");
  app.add_option("--name", chosen.name, "The model's name in routes; for a file, its stem")
      ->type_name("NAME");
  add_setting(app, "--device", "cpu, cuda or cuda:N (default: TROUPE_DEVICE, else cpu)",
              [&](const std::string& text) {
                chosen.runtime.device = to_string(troupe::place::parse(text));
              })
      ->type_name("D");
  add_setting(app, "--limit", "The most memory for troupe to reserve, such as 2GiB or 80%",
              [&](const std::string& text) {
                chosen.runtime.limit = troupe::memory_size::parse(text);
                chosen.runtime.limits.clear(); // One would take the flag's place on its device.
              })
      ->type_name("SIZE");
  add_setting(
      app, "--tenant-limit", "Each tenant's part of what the model leaves (default: 50%)",
      [&](const std::string& text) { chosen.tenant_limit = troupe::memory_size::parse(text); })
      ->type_name("SIZE");
  app.add_option("--host", chosen.host, "The IP address to listen on")->type_name("IP");
  app.add_option("--port", chosen.port, "0 picks a free one")->type_name("N");
  app.add_option("--streams", chosen.streams, "How many batches run at once")
      ->type_name("N")
      ->check(from_one_to(256));
  app.add_option("--max-batch", chosen.max_batch,
                 "Merge requests up to this many rows, which says that the model treats each "
                 "row separately (default: 1 for a file, else 32)")
      ->default_str("")
      ->type_name("N")
      ->check(from_one_to(65536));
  app.add_option("--timeout", timeout_ms, "The longest deadline that a request can have")
      ->type_name("MS")
      ->check(from_one_to(3600000));
  app.add_option("--exit-timeout", exit_timeout_ms, "How long a stop waits for what is under way")
      ->type_name("MS")
      ->check(from_one_to(3600000));
  app.add_flag_callback(
         "--own-arena", [&] { chosen.memory = engine_memory::own_arena; },
         "Leave ONNX Runtime its own arena, with no limit, for comparison")
      ->needs(model);

  try {
    app.parse(count, arguments);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& mistake) {
    throw std::invalid_argument{fmt::format("{}; see --help", mistake.what())};
  }

  chosen.timeout = std::chrono::milliseconds{timeout_ms};
  chosen.exit_timeout = std::chrono::milliseconds{exit_timeout_ms};
  if (model->count() == 0 && app.count("--max-batch") == 0)
    chosen.max_batch = built_in_max_batch;
  if (model->count() > 0 && chosen.model_file.empty())
    throw std::invalid_argument{"--model: the file's name is empty"};
  if (model->count() > 0 && app.count("--name") == 0)
    chosen.name = std::filesystem::path{chosen.model_file}.stem();
  if (chosen.name.empty() || chosen.name.size() > limits::name_bytes ||
      chosen.name.find('/') != std::string::npos)
    throw std::invalid_argument{
        fmt::format("the model cannot be called {}; give a --name of 1 to {} bytes with no '/'",
                    excerpt(chosen.name), limits::name_bytes)};
  return chosen;
}

} // namespace serve
