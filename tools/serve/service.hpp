#pragma once

#include "tools/serve/messages.hpp"
#include "tools/serve/repository.hpp"
#include "tools/serve/request.hpp"
#include "tools/serve/scheduler.hpp"

namespace serve {

/// The protocol's routes. For the event loop's thread.
class service {
public:
  /// Serves `settings.model_folder`, or else `only`. `settings` must outlive it. Each tenant may
  /// use `budget_bytes` of the device.
  service(const options& settings, std::unique_ptr<model> only,
          const std::vector<troupe::stream>& streams, std::size_t budget_bytes,
          const asio::any_io_executor& loop, asio::thread_pool& workers);

  /// Throws a `refusal`, or whatever else went wrong. Cancelling it withdraws the request.
  asio::awaitable<http_response> respond(const http_request& request);

  /// Turns readiness off, and refuses new inference and loads. What is under way goes on.
  void drain() { draining_ = true; }

  /// For when no request is left: ends the loads that nobody waits for.
  void cancel_loads() { loader_.cancel(); }

  /// Whether a load, a restore or a batch is under way. It must not be destroyed until none is.
  [[nodiscard]] bool is_busy() const;

private:
  // service.cpp
  asio::awaitable<http_response> route(const http_request& request);
  asio::awaitable<http_response> route_model(const http_request& request);
  asio::awaitable<http_response> route_repository(const http_request& request);
  [[nodiscard]] std::optional<http_response> look_up(const http_request& request);
  [[nodiscard]] http_response statistics() const;
  [[nodiscard]] http_response scrape(std::size_t connections);
  [[nodiscard]] const char* why_not_ready() const;
  void check_ready() const;

  // service_inference.cpp
  asio::awaitable<http_response> infer(const http_request& request, model_id id);
  asio::awaitable<http_response> admit_and_run(const http_request& request, model_id id,
                                               time_point arrival);
  asio::awaitable<http_response> answer(std::shared_ptr<tenant> owner, const served_model& served,
                                        const inference& asked, tensors outputs,
                                        time_point deadline);
  [[nodiscard]] time_point deadline_of(time_point arrival, std::uint64_t timeout_us) const;

  const options& settings_;
  troupe::device device_;
  asio::thread_pool& workers_;
  metrics metrics_;
  tenants tenants_;
  working_set room_;
  loader loader_;
  repository models_;
  model_queue model_queue_;
  runner runner_;
  scheduler scheduler_;
  bool draining_ = false;
};

} // namespace serve
