#include "examples/decode/serve.hpp"

#include "examples/decode/generate.hpp"
#include "examples/decode/report.hpp"

#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <spdlog/fmt/fmt.h>

namespace decode {
namespace {

/// Caches are never evicted. If they could fill the device, every request would wait for a step
/// whose weights have no room.
void check_room(const troupe::device& device, const engine_map& engines,
                const tenant_map& tenants) {
  std::size_t task = 0;
  for (const auto& [name, runner] : engines)
    task = std::max(task, runner.pass.task_bytes());
  // Twice, since each tensor takes whole pages, and so that one task loads while another runs.
  std::size_t needed = device.stats().reserved_bytes + 2 * task;
  for (const auto& [name, tenant] : tenants)
    needed += tenant.stats().limit_bytes;
  if (needed > device.stats().limit_bytes)
    throw std::runtime_error{fmt::format(
        "the tenants and two layers need {}, and the limit is {}: raise it, or give them less",
        troupe::format_bytes(needed), troupe::format_bytes(device.stats().limit_bytes))};
}

/// Plays the request's client. Completes with false if the request failed.
asio::awaitable<bool> attend(engine& runner, troupe::budget tenant, request& asked,
                             progress_bar& progress) {
  asio::steady_timer patience{co_await asio::this_coro::executor};
  if (asked.timeout) {
    patience.expires_after(*asked.timeout);
    patience.async_wait([&asked](std::error_code) { asked.stop.request_stop(); });
  }
  const std::function<void()> on_token = [&] {
    progress.advance(1);
    if (asked.answered() == asked.cancel_after)
      asked.stop.request_stop();
  };

  std::string status = "done";
  std::string error;
  try {
    co_await generate(runner, tenant, asked, on_token);
  } catch (const troupe::error& why) {
    const bool cancelled = why.code() == troupe::errc::cancelled;
    status = cancelled ? "cancelled" : "failed";
    error = cancelled ? "" : why.what();
  }
  progress.print_above(format_answer(asked, status, error));
  progress.advance(asked.max_tokens - asked.answered());
  co_return error.empty();
}

} // namespace

bool serve(const troupe::device& device, const model_map& models, const tenant_map& tenants,
           std::vector<request> requests) {
  engine_map engines;
  for (const auto& [name, gpt] : models)
    engines.try_emplace(name, device, gpt);
  check_room(device, engines, tenants);

  std::size_t tokens = 0;
  for (const request& asked : requests)
    tokens += asked.max_tokens;
  progress_bar progress{tokens};

  bool all_well = true;
  asio::io_context loop;
  for (request& asked : requests)
    asio::co_spawn(loop, attend(engines.at(asked.model), tenants.at(asked.tenant), asked, progress),
                   [&](const std::exception_ptr& failure, bool well) {
                     rethrow(failure);
                     all_well = all_well && well;
                   });
  loop.run();
  report_paging(device, engines, tenants);
  return all_well;
}

} // namespace decode
