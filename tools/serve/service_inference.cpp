// An inference request's path through the service.

#include "tools/serve/response.hpp"
#include "tools/serve/service.hpp"
#include "tools/serve/worker_queue.hpp"

#include <algorithm>
#include <utility>

namespace serve {

asio::awaitable<http_response> service::infer(const http_request& request, model_id id) {
  const time_point arrival = std::chrono::steady_clock::now();
  model_counts& counts = models_.counts(id);
  counts.last_request = std::chrono::system_clock::now();
  try {
    http_response response = co_await admit_and_run(request, id, arrival);
    counts.succeeded.add(std::chrono::steady_clock::now() - arrival);
    co_return response;
  } catch (...) {
    counts.failed.add(std::chrono::steady_clock::now() - arrival);
    throw;
  }
}

asio::awaitable<http_response> service::admit_and_run(const http_request& request, model_id id,
                                                      time_point arrival) {
  check_ready();
  tenants::ticket ticket{tenants_, tenant_of(request), request.body.size()};
  tenant& owner = *ticket.holder;

  // The request's own timeout is in its body, so only the server's bounds the wait to be read.
  const time_point latest = arrival + settings_.timeout;
  std::shared_ptr<served_model> served = models_.loaded(id);
  if (!served) {
    const std::uint64_t timeout_us =
        co_await offload_queued(workers_, owner, latest, [&] { return read_timeout(request); });
    served = co_await models_.get(id, deadline_of(arrival, timeout_us));
  }
  inference asked = co_await offload_queued(workers_, owner, latest, [&] {
    return read_inference(request, served->engine->signature());
  });
  ticket.grow(bytes_of(asked.inputs));

  tensors outputs = co_await scheduler_.infer(ticket.holder, served, std::move(asked.inputs),
                                              deadline_of(arrival, asked.timeout_us));
  co_return co_await answer(ticket.holder, *served, asked, std::move(outputs), latest);
}

time_point service::deadline_of(time_point arrival, std::uint64_t timeout_us) const {
  std::chrono::microseconds timeout = settings_.timeout;
  if (timeout_us != 0 && std::cmp_less(timeout_us, timeout.count()))
    timeout = std::chrono::microseconds{timeout_us};
  return arrival + timeout;
}

/// Charges the answer in each of its forms: as tensors, while it is formatted, and as a body.
asio::awaitable<http_response> service::answer(std::shared_ptr<tenant> owner,
                                               const served_model& served, const inference& asked,
                                               tensors outputs, time_point deadline) {
  for (std::size_t index = 0; index < outputs.size(); ++index)
    if (std::ranges::count(asked.outputs, index, &wanted_output::index) == 0)
      outputs[index] = {};
  const auto claim = std::make_shared<tenants::answer_claim>(tenants_, owner);
  claim->resize(bytes_of(outputs));

  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  worker_ticket turn{*owner, loop, deadline};
  co_await turn.wait();
  const signature& ports = served.engine->signature();
  claim->resize(most_bytes(ports, asked, outputs));
  http_response response =
      co_await offload(workers_, [&] { return write_inference(served.id, ports, asked, outputs); });
  claim->resize(response.body.size());
  response.claim = claim;
  co_return response;
}

} // namespace serve
