#include "tools/serve/options.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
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

/// Reads one --max-batch, which is NAME=N, or just N where there is only one model.
void set_max_batch(options& chosen, const std::string& text) {
  const std::size_t split = text.rfind('=');
  const bool is_named = split != std::string::npos;
  const std::string name = is_named ? text.substr(0, split) : chosen.name;
  std::size_t rows = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data() + (is_named ? split + 1 : 0), end, rows).ptr != end || rows < 1 ||
      rows > limits::batch_rows)
    throw std::invalid_argument{fmt::format("--max-batch: {} does not give from 1 to {} rows",
                                            excerpt(text), limits::batch_rows)};
  if (!chosen.model_folder.empty() && !is_named)
    throw std::invalid_argument{"--max-batch: with --models, say which model treats each row "
                                "separately, as in --max-batch NAME=32"};
  if (chosen.model_folder.empty() && name != chosen.name)
    throw std::invalid_argument{
        fmt::format("--max-batch: there is no model {}, only '{}'", excerpt(name), chosen.name)};
  chosen.max_batch[name] = rows;
}

} // namespace

std::optional<options> parse_options(int count, const char* const* arguments) {
  options chosen;
  chosen.runtime = troupe::config::from_env();
  chosen.streams = std::clamp(std::thread::hardware_concurrency(), 1U, 4U);
  auto timeout_ms = static_cast<std::size_t>(chosen.timeout.count());
  auto exit_timeout_ms = static_cast<std::size_t>(chosen.exit_timeout.count());
  const auto from_one_to = [](std::size_t most) { return CLI::Range(std::size_t{1}, most, ""); };

  CLI::App app{"Serves models over the HTTP form of the Open Inference Protocol.", "troupe-serve"};
  app.footer("Other settings come from the TROUPE_* environment variables.");
  app.option_defaults()->always_capture_default();
  CLI::Option* model =
      app.add_option("--model", chosen.model_file, "An ONNX file, in place of the built-in model")
          ->type_name("FILE");
  CLI::Option* name =
      app.add_option("--name", chosen.name, "That model's name in routes; for a file, its stem")
          ->type_name("NAME");
  CLI::Option* models =
      app.add_option("--models", chosen.model_folder,
                     "A folder of NAME/VERSION/model.onnx. Together they may exceed the limit")
          ->type_name("DIR")
          ->excludes(model, name);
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
      app, "--tenant-limit", "Each tenant's part of the limit, less a lone model (default: 50%)",
      [&](const std::string& text) { chosen.tenant_limit = troupe::memory_size::parse(text); })
      ->type_name("SIZE");
  app.add_option("--host", chosen.host, "The IP address to listen on")->type_name("IP");
  app.add_option("--port", chosen.port, "0 picks a free one")->type_name("N");
  app.add_option("--streams", chosen.streams, "How many batches run at once")
      ->type_name("N")
      ->check(from_one_to(256));
  std::vector<std::string> max_batch;
  app.add_option("--max-batch", max_batch,
                 "Merge a model's requests up to this many rows, which says that it treats each "
                 "row separately (default: 32 for the built-in model, else 1)")
      ->default_str("")
      ->allow_extra_args(false)
      ->type_name("[NAME=]N");
  app.add_option("--max-overtaking", chosen.max_overtaking,
                 "How many later requests may go before one whose model is not in memory")
      ->type_name("N")
      ->check(CLI::Range(std::size_t{0}, std::size_t{1000000}, ""));
  app.add_option("--timeout", timeout_ms, "The longest deadline that a request can have")
      ->type_name("MS")
      ->check(from_one_to(3600000));
  app.add_option("--exit-timeout", exit_timeout_ms, "How long a stop waits for what is under way")
      ->type_name("MS")
      ->check(from_one_to(3600000));
  app.add_flag_callback(
      "--own-arena", [&] { chosen.memory = engine_memory::own_arena; },
      "Leave ONNX Runtime its own arena, with no limit, for comparison");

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
  const bool is_built_in = model->count() == 0 && models->count() == 0;
  if (is_built_in && chosen.memory == engine_memory::own_arena)
    throw std::invalid_argument{"--own-arena requires --model or --models; see --help"};
  if (models->count() > 0 && chosen.model_folder.empty())
    throw std::invalid_argument{"--models: the folder's name is empty"};
  if (model->count() > 0 && chosen.model_file.empty())
    throw std::invalid_argument{"--model: the file's name is empty"};
  if (model->count() > 0 && name->count() == 0)
    chosen.name = std::filesystem::path{chosen.model_file}.stem();
  if (chosen.name.empty() || chosen.name.size() > limits::name_bytes ||
      chosen.name.find('/') != std::string::npos)
    throw std::invalid_argument{
        fmt::format("the model cannot be called {}; give a --name of 1 to {} bytes with no '/'",
                    excerpt(chosen.name), limits::name_bytes)};
  if (is_built_in)
    chosen.max_batch[chosen.name] = built_in_max_batch;
  for (const std::string& each : max_batch)
    set_max_batch(chosen, each);
  return chosen;
}

} // namespace serve
