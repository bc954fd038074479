#include "tools/serve/service.hpp"

#include "tools/serve/response.hpp"
#include "tools/serve/worker_queue.hpp"

#include <algorithm>
#include <utility>

namespace serve {
namespace {

constexpr std::string_view models_path = "/v2/models/";

/// Removes `prefix` from the path if it starts so, and then gives the segment that follows too.
std::optional<std::string_view> take_segment(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix))
    return std::nullopt;
  path.remove_prefix(prefix.size());
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

/// These are answered even in a crowd, or a supervisor would restart a server for being busy, and
/// its charts would go blank when they matter most.
bool is_monitoring(std::string_view path) {
  return path == "/v2/health/live" || path.ends_with("/ready") || path == "/metrics";
}

std::string_view tenant_of(const http_request& request) {
  return request.header("X-Tenant").value_or("default");
}

http_response wrong_method(const char* allowed) {
  http_response response =
      write_refusal({status::method_not_allowed, "this path takes only {}", allowed});
  response.headers.emplace_back("Allow", allowed);
  return response;
}

} // namespace

service::service(const options& settings, model& served, const std::vector<troupe::stream>& streams,
                 std::size_t budget_bytes, asio::thread_pool& workers)
    : settings_(settings), signature_(served.signature()), device_(streams.front().device()),
      workers_(workers), tenants_(device_, budget_bytes), runner_(served, streams, workers),
      scheduler_(runner_, metrics_, settings.max_batch) {}

asio::awaitable<http_response> service::respond(const http_request& request) {
  if (!request.path.starts_with(models_path) || !request.path.ends_with("/infer"))
    co_return co_await route(request);

  const auto arrival = std::chrono::steady_clock::now();
  std::string_view tenant_name;
  http_response response;
  try {
    tenant_name = tenant_of(request);
    response = co_await route(request);
  } catch (...) {
    response = write_refusal(refusal::from(std::current_exception()));
  }
  const asio::cancellation_state cancellation = co_await asio::this_coro::cancellation_state;
  const bool gone = cancellation.cancelled() != asio::cancellation_type::none;
  metrics_.count_request(tenant_name, gone ? status::client_gone : response.code,
                         std::chrono::steady_clock::now() - arrival);
  co_return response;
}

asio::awaitable<http_response> service::route(const http_request& request) {
  if (request.open_connections > request.most_connections && !is_monitoring(request.path))
    throw refusal{status::unavailable, "over {} connections are open", request.most_connections};
  if (request.path.starts_with(models_path) && action_on_model(request.path) == "/infer") {
    if (request.method != "POST")
      co_return wrong_method("POST");
    co_return co_await infer(request);
  }
  std::optional<http_response> found = look_up(request);
  if (!found)
    throw refusal{status::not_found, "there is nothing at {}", excerpt(request.path)};
  if (request.method != "GET" && request.method != "HEAD")
    co_return wrong_method("GET, HEAD");
  co_return std::move(*found);
}

/// What follows the model's name and optional version, which must be this model's.
std::string_view service::action_on_model(std::string_view path) const {
  if (const auto name = take_segment(path, models_path); name != settings_.name)
    throw refusal{status::not_found, "there is no model {}, only '{}'", excerpt(*name),
                  settings_.name};
  if (const auto version = take_segment(path, "/versions/"); version && version != model_version)
    throw refusal{status::not_found, "there is no version {}, only '{}'", excerpt(*version),
                  model_version};
  return path;
}

std::optional<http_response> service::look_up(const http_request& request) {
  const std::string_view path = request.path;
  const bool ready = why_not_ready() == nullptr;
  if (path == "/v2")
    return write_server_metadata();
  if (path == "/v2/health/live")
    return write_liveness();
  if (path == "/v2/health/ready")
    return write_readiness(ready);
  if (path == "/stats")
    return statistics();
  if (path == "/metrics")
    return scrape(request.open_connections);
  if (path.starts_with(models_path)) {
    const std::string_view action = action_on_model(path);
    if (action.empty())
      return write_model_metadata(settings_.name, signature_);
    if (action == "/ready")
      return write_readiness(ready, settings_.name);
  }
  return std::nullopt;
}

http_response service::statistics() const {
  const troupe::device_stats memory = device_.stats();
  return write_numbers({{{"limit_bytes", memory.limit_bytes},
                         {"reserved_bytes", memory.reserved_bytes},
                         {"peak_reserved_bytes", memory.peak_reserved_bytes},
                         {"live_bytes", memory.live_bytes},
                         {"promised_bytes", memory.promised_bytes},
                         {"pinned_live_bytes", memory.pinned.live_bytes},
                         {"requests", tenants_.requests()},
                         {"answer_bytes", tenants_.answer_bytes()},
                         {"queued_requests", scheduler_.counts().queued},
                         {"batches", scheduler_.counts().batches},
                         {"batches_waiting_for_memory", memory.waiters},
                         {"total_merged_requests", scheduler_.counts().merged_requests},
                         {"total_shortfalls", runner_.shortfalls()}}});
}

http_response service::scrape(std::size_t connections) {
  return metrics_.scrape({.memory = device_.stats(),
                          .ready = why_not_ready() == nullptr,
                          .connections = connections,
                          .queued_requests = scheduler_.counts().queued,
                          .batches = scheduler_.counts().batches,
                          .shortfalls = runner_.shortfalls()},
                         tenants_);
}

const char* service::why_not_ready() const {
  if (device_.health() != troupe::device_health::serving)
    return "the device is lost";
  return draining_ ? "the server is shutting down" : nullptr;
}

asio::awaitable<http_response> service::infer(const http_request& request) {
  const auto arrival = std::chrono::steady_clock::now();
  if (const char* reason = why_not_ready())
    throw refusal{status::unavailable, "{}", reason};
  tenants::ticket ticket{tenants_, tenant_of(request), request.body.size()};

  // The request's own timeout is in its body, so only the server's bounds the wait to be read.
  const auto latest = arrival + settings_.timeout;
  inference asked = co_await offload_queued(workers_, *ticket.holder, latest,
                                            [&] { return read_inference(request, signature_); });
  ticket.grow(bytes_of(asked.inputs));
  std::chrono::microseconds timeout = settings_.timeout;
  if (asked.timeout_us != 0 && std::cmp_less(asked.timeout_us, timeout.count()))
    timeout = std::chrono::microseconds{asked.timeout_us};

  tensors outputs =
      co_await scheduler_.infer(ticket.holder, std::move(asked.inputs), arrival + timeout);
  co_return co_await answer(ticket.holder, asked, std::move(outputs), latest);
}

/// Charges the answer in each of its forms: as tensors, while it is formatted, and as a body.
asio::awaitable<http_response> service::answer(std::shared_ptr<tenant> owner,
                                               const inference& asked, tensors outputs,
                                               std::chrono::steady_clock::time_point deadline) {
  for (std::size_t index = 0; index < outputs.size(); ++index)
    if (std::ranges::count(asked.outputs, index, &wanted_output::index) == 0)
      outputs[index] = {};
  const auto claim = std::make_shared<tenants::answer_claim>(tenants_, owner);
  claim->resize(bytes_of(outputs));

  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  worker_ticket turn{*owner, loop, deadline};
  co_await turn.wait();
  claim->resize(most_bytes(signature_, asked, outputs));
  http_response response = co_await offload(
      workers_, [&] { return write_inference(settings_.name, signature_, asked, outputs); });
  claim->resize(response.body.size());
  response.claim = claim;
  co_return response;
}

} // namespace serve
