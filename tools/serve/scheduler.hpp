#pragma once

#include "tools/serve/metrics.hpp"
#include "tools/serve/model_queue.hpp"
#include "tools/serve/runner.hpp"
#include "tools/serve/tenants.hpp"

#include <chrono>

namespace serve {

/// Forms batches from each tenant's queue. For the event loop's thread.
///
/// A tenant has at most one batch under way for each stream, so the rest of a flood waits in its
/// own queue, where it is in nobody's way. Nothing waits for a batch to fill: a batch is whatever
/// arrived while the earlier ones ran.
class scheduler {
public:
  struct counters {
    std::size_t queued = 0;          ///< Requests that are in no batch yet.
    std::size_t batches = 0;         ///< Under way: waiting for memory, or on a stream.
    std::size_t merged_requests = 0; ///< So far, that were answered together with others.
  };

  scheduler(model_queue& models, runner& runs, metrics& measured)
      : model_queue_(models), runner_(runs), metrics_(measured) {}

  /// Queues a request behind the others of its tenant, once its model is in memory. At the
  /// deadline, or when the coroutine is cancelled, it withdraws the request and throws a `refusal`
  /// at once.
  asio::awaitable<tensors> infer(std::shared_ptr<tenant> owner,
                                 std::shared_ptr<served_model> served, tensors inputs,
                                 time_point deadline);

  [[nodiscard]] const counters& counts() const { return counts_; }

private:
  using jobs = std::vector<std::shared_ptr<job>>;

  asio::awaitable<void> work_through_queue(std::shared_ptr<tenant> owner);
  jobs take_batch(tenant& owner);
  asio::awaitable<void> answer(const tenant& owner, jobs members);

  model_queue& model_queue_;
  runner& runner_;
  metrics& metrics_;
  counters counts_;
};

} // namespace serve
