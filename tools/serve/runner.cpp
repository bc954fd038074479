#include "tools/serve/runner.hpp"

#include "tools/serve/refusal.hpp"
#include "troupe/asio.hpp"

#include <algorithm>

namespace serve {
namespace {

/// The code of the shortage of memory behind a failure, if that is what it was.
std::optional<troupe::errc> shortage_behind(const troupe::error& failure) {
  using troupe::errc;
  for (const errc code : {errc::over_budget, errc::out_of_memory, errc::would_block})
    if (failure.code() == code)
      return code;
  try {
    if (failure.cause())
      std::rethrow_exception(failure.cause());
  } catch (const troupe::error& cause) {
    return shortage_behind(cause);
  } catch (...) { // Some other kind of failure.
  }
  return std::nullopt;
}

} // namespace

runner::runner(model& served, const std::vector<troupe::stream>& streams,
               asio::thread_pool& workers)
    : model_(served), workers_(workers) {
  for (const troupe::stream& each : streams)
    streams_.push_back(std::make_shared<troupe::stream>(each));
}

asio::awaitable<std::vector<tensors>> runner::run(const batch& work, const troupe::budget& tenant,
                                                  std::stop_token stop) {
  const std::size_t most = tenant.stats().limit_bytes;
  for (std::size_t bytes = estimate(work.size());; bytes *= 2) {
    bytes = std::min(bytes, most);
    const troupe::budget reservation =
        co_await troupe::async(tenant.reserve(bytes, {.stop = &stop}), asio::use_awaitable);
    try {
      std::vector<tensors> answers = co_await run_within(reservation, work, stop);
      estimates_.learn(work.size(), reservation.stats().peak_used_bytes);
      co_return answers;
    } catch (const troupe::error& failure) {
      // A larger reservation also helps where the holes that the engine leaves are too small.
      const std::optional<troupe::errc> shortage = shortage_behind(failure);
      if (!shortage)
        throw;
      ++shortfalls_;
      if (bytes < most)
        continue;
      if (shortage != troupe::errc::over_budget)
        throw;
      estimates_.learn(work.size(), most); // With its headroom, no such batch is formed again.
      throw refusal{status::content_too_large,
                    "these inputs need more memory than a tenant's budget of {}",
                    troupe::format_bytes(most)};
    }
  }
}

asio::awaitable<std::vector<tensors>> runner::run_within(const troupe::budget& reservation,
                                                         const batch& work, std::stop_token stop) {
  const lease idlest = *std::ranges::min_element(streams_, {}, &lease::use_count);
  const troupe::task_options terms{.budget = &reservation, .stop = &stop};
  launch started =
      co_await offload(workers_, [&] { return model_.start(*idlest, terms, work.merge()); });
  co_await troupe::async(std::move(started.finished), asio::use_awaitable);
  co_return co_await offload(workers_, [&] { return work.split(started.outputs()); });
}

} // namespace serve
