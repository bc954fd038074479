#include "examples/batching/engine.hpp"

#include <troupe/asio.hpp>

namespace batching {
namespace {

/// Goes on from the tokens so far, until the answer is complete or its memory is taken away.
asio::awaitable<void> resume(engine& model, const troupe::budget& tenant, request& asked) {
  const std::size_t first_pages = pages_for(asked.tokens + asked.tokens_ahead);
  const troupe::budget held =
      co_await troupe::async(tenant.reserve(first_pages * page_bytes), asio::use_awaitable);

  std::vector<troupe::buffer> cache;
  while (!asked.is_complete()) {
    const std::size_t pages = pages_for(asked.tokens + 1);
    if (pages * page_bytes > held.stats().limit_bytes)
      co_await troupe::async(held.resize(pages * page_bytes), asio::use_awaitable);
    while (cache.size() < pages)
      cache.push_back(model.stream.allocate(page_bytes, held)); // The memory is already its own.
    co_await model.next_token(cache);
    ++asked.tokens;
  }
}

} // namespace

asio::awaitable<void> generate(engine& model, troupe::budget tenant, request& asked) {
  while (!asked.is_complete()) {
    try {
      co_await resume(model, tenant, asked);
    } catch (const troupe::error& why) {
      if (why.code() != troupe::errc::preempted)
        throw;
      ++asked.preemptions; // Its cache has gone, and will be computed again from its tokens.
    }
  }
}

} // namespace batching
