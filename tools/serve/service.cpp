#include "tools/serve/service.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/repository_formats.hpp"
#include "tools/serve/response.hpp"

#include <algorithm>
#include <utility>

namespace serve {
namespace {

constexpr std::string_view models_path = "/v2/models/";
constexpr std::string_view repository_path = "/v2/repository/";

/// Removes `prefix` from the path if it starts so, and then gives the segment that follows too.
std::optional<std::string_view> take_segment(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix))
    return std::nullopt;
  path.remove_prefix(prefix.size());
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

/// A path under `models_path`, in its parts.
struct model_route {
  std::string_view name;
  std::optional<std::string_view> version;
  std::string_view action; ///< The rest, with its slash.
};

std::optional<model_route> model_route_of(std::string_view path) {
  const std::optional<std::string_view> name = take_segment(path, models_path);
  if (!name)
    return std::nullopt;
  const std::optional<std::string_view> version = take_segment(path, "/versions/");
  return model_route{*name, version, path};
}

/// These are answered even in a crowd, or a supervisor would restart a server for being busy, and
/// its charts would go blank when they matter most.
bool is_monitoring(std::string_view path) {
  return path == "/v2/health/live" || path.ends_with("/ready") || path == "/metrics";
}

bool is_get(const http_request& request) {
  return request.method == "GET" || request.method == "HEAD";
}

http_response wrong_method(const char* allowed) {
  http_response response =
      write_refusal({status::method_not_allowed, "this path takes only {}", allowed});
  response.headers.emplace_back("Allow", allowed);
  return response;
}

[[noreturn]] void no_route(const http_request& request) {
  throw refusal{status::not_found, "there is nothing at {}", excerpt(request.path)};
}

working_set room_for(const options& settings, const troupe::device& device) {
  if (settings.model_folder.empty() || settings.memory != engine_memory::troupe)
    return working_set{working_set::unbounded};
  // docs/configuration.md gives the size of a mapping.
  const std::size_t limit = device.stats().limit_bytes;
  const std::size_t wanted = device.place().on_host() ? 0 : limit / 256;
  return working_set{limit, std::clamp(wanted, 2 * limits::mib, 128 * limits::mib)};
}

} // namespace

service::service(const options& settings, std::unique_ptr<model> only,
                 const std::vector<troupe::stream>& streams, std::size_t budget_bytes,
                 const asio::any_io_executor& loop, asio::thread_pool& workers)
    : settings_(settings), device_(streams.front().device()), workers_(workers),
      tenants_(device_, budget_bytes), room_(room_for(settings, device_)),
      loader_(streams, room_, settings.memory),
      models_(settings, std::move(only), loader_, loop, workers),
      model_queue_(loop, device_, room_, streams.size(), settings.max_overtaking),
      runner_(streams, room_, workers), scheduler_(model_queue_, runner_, metrics_) {}

bool service::is_busy() const {
  return models_.is_loading() || model_queue_.is_restoring() || scheduler_.counts().batches != 0;
}

asio::awaitable<http_response> service::respond(const http_request& request) {
  if (const auto parts = model_route_of(request.path); !parts || parts->action != "/infer")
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
  if (std::optional<http_response> found = look_up(request))
    co_return is_get(request) ? std::move(*found) : wrong_method("GET, HEAD");
  if (request.path.starts_with(models_path))
    co_return co_await route_model(request);
  if (request.path.starts_with(repository_path))
    co_return co_await route_repository(request);
  no_route(request);
}

std::optional<http_response> service::look_up(const http_request& request) {
  const std::string_view path = request.path;
  if (path == "/v2")
    return write_server_metadata();
  if (path == "/v2/health/live")
    return write_liveness();
  if (path == "/v2/health/ready")
    return write_readiness(why_not_ready() == nullptr);
  if (path == "/stats")
    return statistics();
  if (path == "/metrics")
    return scrape(request.open_connections);
  if (path == "/v2/models/stats" && !models_.has("stats"))
    return write_model_statistics(models_.index());
  return std::nullopt;
}

asio::awaitable<http_response> service::route_model(const http_request& request) {
  const model_route parts = *model_route_of(request.path);
  const std::string_view action = parts.action;
  const model_id id = models_.find(parts.name, parts.version);
  if (action == "/infer") {
    if (request.method != "POST")
      co_return wrong_method("POST");
    co_return co_await infer(request, id);
  }
  if (!action.empty() && action != "/config" && action != "/ready" && action != "/stats")
    no_route(request);
  if (!is_get(request))
    co_return wrong_method("GET, HEAD");

  if (action == "/ready")
    co_return write_readiness(why_not_ready() == nullptr &&
                                  models_.report(id).state != model_state::unavailable,
                              id.name);
  if (action == "/stats") {
    const model_report only = models_.report(id);
    co_return write_model_statistics({&only, 1});
  }
  if (!models_.loaded(id))
    check_ready();
  const std::shared_ptr<served_model> served =
      co_await models_.get(id, std::chrono::steady_clock::now() + settings_.timeout);
  co_return action.empty() ? write_model_metadata(*served, models_.versions(id.name))
                           : write_model_config(*served);
}

asio::awaitable<http_response> service::route_repository(const http_request& request) {
  std::string_view action = std::string_view{request.path}.substr(repository_path.size());
  const std::optional<std::string_view> name = take_segment(action, "models/");
  if (name ? action != "/load" && action != "/unload" : action != "index")
    no_route(request);
  if (request.method != "POST")
    co_return wrong_method("POST");

  if (!name) {
    std::vector<model_report> all = models_.index();
    if (read_index_request(request.body))
      std::erase_if(all, [](const model_report& each) { return each.state != model_state::ready; });
    co_return write_index(all);
  }
  if (action == "/unload") {
    models_.unload(*name);
  } else {
    check_ready();
    const std::optional<std::size_t> max_batch = read_load_request(request.body);
    std::string wanted{*name};
    co_await models_.load(std::move(wanted), max_batch);
  }
  co_return http_response{};
}

http_response service::statistics() const {
  const troupe::device_stats memory = device_.stats();
  std::size_t waiting_for_model = 0;
  for (const model_report& each : models_.reports())
    waiting_for_model += each.counts.waiting;
  return write_numbers({{{"limit_bytes", memory.limit_bytes},
                         {"reserved_bytes", memory.reserved_bytes},
                         {"peak_reserved_bytes", memory.peak_reserved_bytes},
                         {"live_bytes", memory.live_bytes},
                         {"paged_bytes", memory.paging.mapped_bytes},
                         {"promised_bytes", memory.promised_bytes},
                         {"pinned_live_bytes", memory.pinned.live_bytes},
                         {"requests", tenants_.requests()},
                         {"answer_bytes", tenants_.answer_bytes()},
                         {"requests_waiting_for_model", waiting_for_model},
                         {"queued_requests", scheduler_.counts().queued},
                         {"batches", scheduler_.counts().batches},
                         {"batches_waiting_for_memory", memory.waiters + room_.waiting()},
                         {"total_merged_requests", scheduler_.counts().merged_requests},
                         {"total_shortfalls", runner_.shortfalls()}}});
}

http_response service::scrape(std::size_t connections) {
  return metrics_.scrape({.memory = device_.stats(),
                          .ready = why_not_ready() == nullptr,
                          .connections = connections,
                          .queued_requests = scheduler_.counts().queued,
                          .batches = scheduler_.counts().batches,
                          .shortfalls = runner_.shortfalls(),
                          .most_overtaken = model_queue_.most_overtaken(),
                          .models = models_.reports()},
                         tenants_);
}

const char* service::why_not_ready() const {
  if (device_.health() != troupe::device_health::serving)
    return "the device is lost";
  return draining_ ? "the server is shutting down" : nullptr;
}

void service::check_ready() const {
  if (const char* reason = why_not_ready())
    throw refusal{status::unavailable, "{}", reason};
}

} // namespace serve
