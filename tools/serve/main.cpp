// troupe-serve: an inference server to copy from. A request goes through these files in turn:
//
//   listener      accepts connections
//   http          RESTinio, with a coroutine for each request
//   service       the routes; request and response hold the protocol's formats
//   tenants       sheds what is over a bound
//   worker_queue  gives a tenant one worker at a time, to read and write those formats
//   scheduler     queues, batches and deadlines
//   runner        reserves memory from troupe and waits for the device
//   model         nearest, or onnx with guards before its operators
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

std::unique_ptr<model> load_model(const options& settings,
                                  const std::vector<troupe::stream>& streams) {
  if (settings.model_file.empty())
    return load_nearest(streams);
#if SERVE_HAS_ONNX
  return load_onnx(settings.model_file, streams.front().device(), settings.memory);
#else
  throw std::runtime_error{"this build has no ONNX Runtime; docs/serve.md says how to add it"};
#endif
}

asio::ip::tcp::endpoint endpoint_of(const options& settings) {
  asio::error_code malformed;
  const asio::ip::address address = asio::ip::make_address(settings.host, malformed);
  if (malformed)
    throw std::invalid_argument{"--host: " + excerpt(settings.host) + " is not an IP address"};
  return {address, settings.port};
}

void check_batchable(const signature& model) {
  for (const std::vector<port>* ports : {&model.inputs, &model.outputs})
    for (const port& each : *ports)
      if (each.shape && (each.shape->empty() || each.shape->front() != dynamic))
        throw std::invalid_argument{
            fmt::format("--max-batch: requests cannot be merged, since '{}' has no dynamic first "
                        "dimension",
                        each.name)};
}

/// A tenant's part of the memory that the loaded model leaves.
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
  const asio::ip::tcp::endpoint where = endpoint_of(settings);
  watchdog stuck;
  const troupe::runtime runtime{settings.runtime};
  const troupe::device device = runtime.device();
  std::vector<troupe::stream> streams(settings.streams);
  std::ranges::generate(streams, [&] { return device.make_stream(); });

  const std::unique_ptr<model> served = load_model(settings, streams);
  if (settings.max_batch > 1)
    check_batchable(served->signature());
  const std::size_t budget_bytes = tenant_budget(settings, device);

  asio::io_context loop{1};
  asio::thread_pool workers{worker_threads};
  service routes{settings, *served, streams, budget_bytes, workers};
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

  fmt::print("Serving '{}' on {} at http://{}:{}\n", settings.name, to_string(device.place()),
             where.address().is_v6() ? "[" + settings.host + "]" : settings.host,
             server.endpoint().port());
  fmt::print("  each tenant  {}\n", troupe::format_bytes(budget_bytes));
  fmt::print("  batches      {}\n", settings.max_batch > 1
                                        ? fmt::format("up to {} rows", settings.max_batch)
                                        : "none: --max-batch merges requests");
  std::fflush(stdout);
  loop.run();

  // Batches whose clients have gone may still be using the model.
  workers.join();
  device.sync().wait();
}

} // namespace
} // namespace serve

int main(int count, char** arguments) {
  try {
    if (const auto settings = serve::parse_options(count, arguments))
      serve::run(*settings);
    return EXIT_SUCCESS;
  } catch (const std::exception& why) {
    fmt::print(stderr, "troupe-serve: {}\n", why.what());
    return dynamic_cast<const std::invalid_argument*>(&why) != nullptr ? 2 : EXIT_FAILURE;
  }
}
