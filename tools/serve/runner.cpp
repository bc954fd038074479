#include "tools/serve/runner.hpp"

#include "tools/serve/refusal.hpp"
#include "troupe/asio.hpp"

#include <algorithm>

namespace serve {

runner::runner(const std::vector<troupe::stream>& streams, working_set& room,
               asio::thread_pool& workers)
    : room_(room), workers_(workers) {
  for (const troupe::stream& each : streams)
    streams_.push_back(std::make_shared<troupe::stream>(each));
}

asio::awaitable<std::vector<tensors>> runner::run(served_model& served, const batch& work,
                                                  const troupe::budget& tenant,
                                                  std::stop_token stop) {
  const std::size_t budget_bytes = tenant.stats().limit_bytes;
  const std::size_t most =
      std::min(budget_bytes, room_.most_reserved_beside(served.engine->weights().evictable_bytes));
  std::size_t too_few = 0; // It can be above the peak, which leaves out the holes between blocks.
  for (std::size_t bytes = served.needs.bytes_for(work.size());; bytes *= 2) {
    bytes = std::min(bytes, most);
    working_set::claim room{room_, room_.footprint_of(bytes), served.engine.get()};
    co_await room.wait(stop);
    const troupe::budget reservation =
        co_await troupe::async(tenant.reserve(bytes, {.stop = &stop}), asio::use_awaitable);
    try {
      std::vector<tensors> answers = co_await run_within(reservation, *served.engine, work, stop);
      served.needs.learn(work.size(), std::max(reservation.stats().peak_used_bytes, too_few));
      co_return answers;
    } catch (const troupe::error& failure) {
      // A larger reservation also helps where the holes that the engine leaves are too small.
      const std::optional<troupe::errc> shortage = shortage_behind(failure);
      if (!shortage)
        throw;
      ++shortfalls_;
      too_few = bytes;
      if (bytes < most)
        continue;
      if (shortage != troupe::errc::over_budget)
        throw;
      served.needs.learn(work.size(), most); // With its headroom, no such batch is formed again.
      throw refusal{status::content_too_large, "these inputs need more memory than {} {}",
                    most == budget_bytes ? "a tenant's budget of" : "the model leaves, which is",
                    troupe::format_bytes(most)};
    }
  }
}

asio::awaitable<std::vector<tensors>> runner::run_within(const troupe::budget& reservation,
                                                         model& engine, const batch& work,
                                                         std::stop_token stop) {
  const lease idlest = *std::ranges::min_element(streams_, {}, &lease::use_count);
  const troupe::task_options terms{.budget = &reservation, .stop = &stop};
  launch started =
      co_await offload(workers_, [&] { return engine.start(*idlest, terms, work.merge()); });
  co_await troupe::async(std::move(started.finished), asio::use_awaitable);
  co_return co_await offload(workers_, [&] { return work.split(started.outputs()); });
}

} // namespace serve
