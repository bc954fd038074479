#pragma once

#include "tools/serve/messages.hpp"
#include "tools/serve/options.hpp"
#include "tools/serve/request.hpp"
#include "tools/serve/scheduler.hpp"

namespace serve {

/// The protocol's routes, for one model. For the event loop's thread.
class service {
public:
  /// `settings` and `served` must outlive it. Each tenant may use `budget_bytes` of the device.
  service(const options& settings, model& served, const std::vector<troupe::stream>& streams,
          std::size_t budget_bytes, asio::thread_pool& workers);

  /// Throws a `refusal`, or whatever else went wrong. Cancelling it withdraws the request.
  asio::awaitable<http_response> respond(const http_request& request);

  /// Turns readiness off and refuses new inference. What is under way goes on.
  void drain() { draining_ = true; }

private:
  [[nodiscard]] std::string_view action_on_model(std::string_view path) const;
  [[nodiscard]] std::optional<http_response> look_up(const http_request& request);
  [[nodiscard]] http_response statistics() const;
  [[nodiscard]] http_response scrape(std::size_t connections);
  [[nodiscard]] const char* why_not_ready() const;
  asio::awaitable<http_response> route(const http_request& request);
  asio::awaitable<http_response> infer(const http_request& request);
  asio::awaitable<http_response> answer(std::shared_ptr<tenant> owner, const inference& asked,
                                        tensors outputs,
                                        std::chrono::steady_clock::time_point deadline);

  const options& settings_;
  const signature& signature_;
  troupe::device device_;
  asio::thread_pool& workers_;
  metrics metrics_;
  tenants tenants_;
  runner runner_;
  scheduler scheduler_;
  bool draining_ = false;
};

} // namespace serve
