// troupe-serve: an inference server. A request goes through these files in turn:
//
//   listener      accepts connections
//   http          RESTinio, with a coroutine for each request
//   service       the routes; request, response and repository_formats hold the protocol's formats
//   tenants       sheds what is over a bound
//   repository    finds its model in model_folder, and has loader make a session the first time
//   worker_queue  gives a tenant one worker at a time, to read and write those formats
//   model_queue   holds it back while its model is evicted, and chooses which to restore
//   scheduler     queues, batches and deadlines
//   runner        waits for room in working_set, reserves memory from troupe, and runs the batch
//   model         nearest, or onnx with its weights in a region and guards before its operators
//   metrics       counts how it went, for Prometheus

#include "tools/serve/http.hpp"
#include "tools/serve/limits.hpp"
#include "tools/serve/nearest.hpp"
#include "tools/serve/service.hpp"
#include "tools/serve/stop_signals.hpp"
#include "tools/serve/watchdog.hpp"
#include "troupe/asio.hpp"

#include <asio/bind_executor.hpp>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace serve {
namespace {

constexpr std::size_t worker_threads = 2;

/// The only model, or none if there is a folder of them.
std::unique_ptr<model> load_model(const options& settings,
                                  const std::vector<troupe::stream>& streams) {
  if (settings.model_file.empty() && settings.model_folder.empty())
    return load_nearest(streams);
  const troupe::place where = streams.front().device().place();
  check_onnx_runs_on(where);
  if (!settings.model_folder.empty())
    return nullptr;
  return load_onnx(optimise(settings.model_file, where, {}),
                   {.name = settings.name, .stream = streams.front(), .memory = settings.memory});
}

/// What the first line says is served. This also mentions the files that will not be read.
std::string describe_models(const options& settings) {
  if (settings.model_folder.empty())
    return fmt::format("'{}'", settings.name);
  const model_folder folder{settings.model_folder};
  const std::vector<std::string> names = folder.names();
  for (const std::string& name : names)
    if (folder.has_config(name))
      fmt::print(stderr,
                 "troupe-serve: ignoring {0}/config.pbtxt; to merge its requests, give "
                 "--max-batch {0}=N\n",
                 name);
  return fmt::format("{} model{} from {}", names.size(), names.size() == 1 ? "" : "s",
                     settings.model_folder);
}

std::string describe_batches(const options& settings) {
  std::vector<std::string> parts;
  for (const auto& [name, rows] : settings.max_batch)
    if (rows > 1)
      parts.push_back(
          fmt::format("up to {} rows{}", rows, settings.model_folder.empty() ? "" : " of " + name));
  return parts.empty() ? "none: --max-batch merges requests"
                       : fmt::format("{}", fmt::join(parts, ", "));
}

asio::ip::tcp::endpoint endpoint_of(const options& settings) {
  asio::error_code malformed;
  const asio::ip::address address = asio::ip::make_address(settings.host, malformed);
  if (malformed)
    throw std::invalid_argument{"--host: " + excerpt(settings.host) + " is not an IP address"};
  return {address, settings.port};
}

/// A tenant's part of the memory that the only model leaves, or of all of it.
std::size_t tenant_budget(const options& settings, const troupe::device& device) {
  device.trim().get();
  const troupe::device_stats loaded = device.stats();
  const std::size_t left = loaded.limit_bytes - loaded.reserved_bytes;
  const std::size_t bytes = std::min(settings.tenant_limit.bytes_of(left), left);
  if (bytes == 0)
    throw std::runtime_error{fmt::format("the model takes {} of {}, and a tenant would have none",
                                         troupe::format_bytes(loaded.reserved_bytes),
                                         troupe::format_bytes(loaded.limit_bytes))};
  return bytes;
}

void report_loss(const std::exception_ptr&, const std::optional<troupe::error>& cause) {
  if (cause)
    fmt::print(stderr, "troupe-serve: no longer ready: {}\n", cause->what());
}

void run(const options& settings) {
  exit_at_stop_signals();
  std::signal(SIGXFSZ, SIG_IGN); // A file that outgrows `ulimit -f` then fails as on a full disk.
  const asio::ip::tcp::endpoint where = endpoint_of(settings);
  watchdog stuck;
  const troupe::runtime runtime{settings.runtime};
  const troupe::device device = runtime.device();
  std::vector<troupe::stream> streams(settings.streams);
  std::ranges::generate(streams, [&] { return device.make_stream(); });

  std::unique_ptr<model> only = load_model(settings, streams);
  try {
    for (const auto& [name, rows] : settings.max_batch)
      if (only)
        check_batchable(only->signature(), rows);
  } catch (const refusal& why) {
    throw std::invalid_argument{fmt::format("--max-batch: {}", why.what())};
  }
  const std::size_t budget_bytes = tenant_budget(settings, device);

  asio::io_context loop{1};
  asio::thread_pool workers{worker_threads};
  service routes{settings, std::move(only), streams, budget_bytes, loop.get_executor(), workers};
  http_server server{loop, where, std::bind_front(&service::respond, &routes)};

  troupe::async(device.lost(), asio::bind_executor(loop, &report_loss));
  asio::posix::stream_descriptor stop = catch_stop_signals(loop);
  asio::steady_timer patience{loop};
  stop.async_wait(asio::posix::descriptor_base::wait_read, [&](const asio::error_code&) {
    routes.drain();
    server.when_idle([&] { loop.stop(); });
    patience.expires_after(settings.exit_timeout);
    patience.async_wait([&](const asio::error_code&) { server.cut_off(); });
    stuck.arm(settings.exit_timeout + limits::wind_down_time);
  });

  fmt::print("Serving {} on {} at http://{}:{}\n", describe_models(settings),
             to_string(device.place()),
             where.address().is_v6() ? "[" + settings.host + "]" : settings.host,
             server.endpoint().port());
  fmt::print("  each tenant  {}\n", troupe::format_bytes(budget_bytes));
  fmt::print("  batches      {}\n", describe_batches(settings));
  std::fflush(stdout);
  loop.run();

  // Batches, restores and loads whose clients have gone may still be under way.
  routes.cancel_loads();
  while (routes.is_busy()) {
    loop.restart();
    loop.run_one();
  }
  workers.join();
  device.sync().wait();
}

} // namespace
} // namespace serve

int main(int count, char** arguments) {
  try {
    if (count > 1 && arguments[1] == serve::optimiser_flag)
      return serve::run_optimiser({arguments + 2, arguments + count});
    if (const auto settings = serve::parse_options(count, arguments))
      serve::run(*settings);
    return EXIT_SUCCESS;
  } catch (const std::exception& why) {
    fmt::print(stderr, "troupe-serve: {}\n", why.what());
    return dynamic_cast<const std::invalid_argument*>(&why) != nullptr ? 2 : EXIT_FAILURE;
  }
}
