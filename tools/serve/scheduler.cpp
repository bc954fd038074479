#include "tools/serve/scheduler.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"
#include "tools/serve/worker_queue.hpp"

#include <asio/co_spawn.hpp>
#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>

namespace serve {

/// One request, from its queue to its answer.
struct job {
  job(const asio::any_io_executor& loop, tensors given)
      : inputs(std::make_shared<tensors>(std::move(given))), timer(loop) {}

  void wake() { timer.expires_at(asio::steady_timer::time_point::min()); }

  std::shared_ptr<const tensors> inputs;
  asio::steady_timer timer; ///< Expires at the deadline, or when there is an answer.

  std::optional<tensors> outputs;
  std::exception_ptr failure;

  bool awaited = true;
  std::shared_ptr<void> interest; ///< In its batch, which stops when the last member lets go.
};

namespace {

/// A model may give outputs faster than a worker formats them, and they would be shed for that.
asio::awaitable<void> let_answers_catch_up(tenant& owner) {
  if (owner.queue.empty() || owner.answer_bytes < limits::tenant_answer_bytes / 8)
    co_return;
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  worker_ticket behind_them{owner, loop, owner.queue.front()->timer.expiry()};
  co_await behind_them.try_wait();
}

} // namespace

asio::awaitable<tensors> scheduler::infer(std::shared_ptr<tenant> owner, tensors inputs,
                                          std::chrono::steady_clock::time_point deadline) {
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  const auto own = std::make_shared<job>(loop, std::move(inputs));
  own->timer.expires_at(deadline);
  owner->queue.push_back(own);
  ++counts_.queued;
  if (owner->batches < runner_.stream_count()) {
    ++owner->batches;
    asio::co_spawn(loop, work_through_queue(owner), [](const std::exception_ptr& failure) {
      if (failure)
        std::rethrow_exception(failure);
    });
  }

  asio::error_code ignored;
  co_await own->timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
  if (own->outputs)
    co_return std::move(*own->outputs);
  if (own->failure)
    std::rethrow_exception(own->failure);

  own->awaited = false;
  own->interest.reset();
  const std::size_t was_queued = std::erase(owner->queue, own);
  counts_.queued -= was_queued;
  throw refusal{status::gateway_timeout, "the deadline passed while the request was {}",
                was_queued != 0 ? "queued" : "waiting for memory or for the device"};
}

asio::awaitable<void> scheduler::work_through_queue(std::shared_ptr<tenant> owner) {
  ++counts_.batches;
  while (!owner->queue.empty()) {
    jobs members = take_batch(*owner);
    co_await answer(*owner, std::move(members));
    co_await let_answers_catch_up(*owner);
  }
  --counts_.batches;
  --owner->batches;
}

/// The first in the queue, and those behind it that can join it.
scheduler::jobs scheduler::take_batch(tenant& owner) {
  // A batch that took the whole budget would leave the other streams idle.
  const std::size_t share_bytes = owner.budget.stats().limit_bytes / runner_.stream_count();
  jobs members{owner.queue.front()};
  owner.queue.pop_front();
  batch forming{members[0]->inputs};
  for (auto next = owner.queue.begin(); next != owner.queue.end();) {
    extent grown = forming.size();
    grown.rows += rows_of(*(*next)->inputs);
    if (grown.rows <= max_rows_ && forming.accepts(*(*next)->inputs) &&
        runner_.estimate(grown) <= share_bytes) {
      forming.add((*next)->inputs);
      members.push_back(*next);
      next = owner.queue.erase(next);
    } else {
      ++next;
    }
  }
  counts_.queued -= members.size();
  return members;
}

asio::awaitable<void> scheduler::answer(const tenant& owner, jobs members) {
  std::erase_if(members, [](const auto& each) { return !each->awaited; });
  if (members.empty())
    co_return;

  const std::stop_source stop;
  batch work{members[0]->inputs};
  members[0]->interest = {nullptr, [stop](void*) { stop.request_stop(); }};
  for (const auto& each : std::span{members}.subspan(1)) {
    work.add(each->inputs);
    each->interest = members[0]->interest;
  }

  try {
    std::vector<tensors> answers = co_await runner_.run(work, owner.budget, stop.get_token());
    for (std::size_t i = 0; i < members.size(); ++i) {
      members[i]->outputs = std::move(answers[i]);
      members[i]->wake();
    }
    counts_.merged_requests += members.size() > 1 ? members.size() : 0;
    metrics_.count_batch(members.size(), work.size().rows);
    co_return;
  } catch (...) {
    if (members.size() == 1) {
      members[0]->failure = std::current_exception();
      members[0]->wake();
      co_return;
    }
  }

  // One of them may be to blame, or all together were too much. Halving finds out.
  jobs second_half(members.begin() + std::ssize(members) / 2, members.end());
  members.resize(members.size() / 2);
  co_await answer(owner, std::move(members));
  co_await answer(owner, std::move(second_half));
}

} // namespace serve
