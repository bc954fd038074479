#include "examples/decode/generate.hpp"

#include <troupe/asio.hpp>

namespace decode {
namespace {

/// Goes on from the tokens so far, until the answer is complete or its memory is taken away.
asio::awaitable<void> resume(engine& runner, const troupe::budget& tenant, request& asked,
                             const std::function<void()>& on_token) {
  const kv_layout& layout = runner.pass.layout;
  const std::stop_token stop = asked.stop.get_token();
  const troupe::wait_options waiting{.stop = &stop};

  const troupe::budget held =
      co_await troupe::async(tenant.reserve(layout.bytes_for(asked.tokens.size()), waiting));
  const troupe::sparse_buffer cache =
      runner.pass.stream.allocate_sparse(layout.address_bytes(), held);

  for (std::size_t cached = 0;;) {
    if (stop.stop_requested())
      throw troupe::error{troupe::errc::cancelled, "the request was cancelled"};
    const std::size_t known = asked.tokens.size();
    if (layout.bytes_for(known) > cache.committed_bytes()) {
      co_await troupe::async(held.resize(layout.bytes_for(known), waiting));
      co_await troupe::async(cache.commit(layout.ranges_for(known), waiting));
    }

    const std::size_t count = std::min(known - cached, batch_tokens);
    const chunk part{&cache, cached, std::span{asked.tokens}.subspan(cached, count)};
    const token next = co_await runner.next_token(part);
    cached += count;
    if (cached < known)
      continue;
    asked.tokens.push_back(next);
    on_token();
    if (asked.answered() == asked.max_tokens || next == runner.pass.gpt.size.end_token)
      co_return;
  }
}

} // namespace

asio::awaitable<void> generate(engine& runner, troupe::budget tenant, request& asked,
                               std::function<void()> on_token) {
  for (;;) {
    try {
      co_return co_await resume(runner, tenant, asked, on_token);
    } catch (const troupe::error& why) {
      if (why.code() != troupe::errc::preempted)
        throw;
      ++asked.preemptions; // Its cache has gone, and will be computed again from its tokens.
    }
  }
}

} // namespace decode
