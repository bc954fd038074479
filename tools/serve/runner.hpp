#pragma once

#include "tools/serve/served_model.hpp"
#include "tools/serve/workers.hpp"
#include "tools/serve/working_set.hpp"

#include <stop_token>
#include <vector>

namespace serve {

/// Runs batches on the device, each inside a reservation. For the event loop's thread.
class runner {
public:
  runner(const std::vector<troupe::stream>& streams, working_set& room, asio::thread_pool& workers);

  /// Waits for the batch's memory, then runs it and gives each request's outputs. If the estimate
  /// falls short it tries again with more, up to the tenant's budget or all that the model leaves.
  /// Throws what the model throws, a `refusal` if no reservation is enough, or anything once `stop`
  /// is set.
  asio::awaitable<std::vector<tensors>> run(served_model& served, const batch& work,
                                            const troupe::budget& tenant, std::stop_token stop);

  [[nodiscard]] std::size_t stream_count() const { return streams_.size(); }
  [[nodiscard]] std::size_t shortfalls() const { return shortfalls_; }

private:
  /// Each batch on a stream holds a copy, so the count of copies says how busy the stream is.
  using lease = std::shared_ptr<const troupe::stream>;

  asio::awaitable<std::vector<tensors>> run_within(const troupe::budget& reservation, model& engine,
                                                   const batch& work, std::stop_token stop);

  std::vector<lease> streams_;
  working_set& room_;
  asio::thread_pool& workers_;
  std::size_t shortfalls_ = 0;
};

} // namespace serve
