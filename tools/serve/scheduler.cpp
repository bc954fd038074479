#include "tools/serve/scheduler.hpp"

#include "tools/serve/limits.hpp"
#include "tools/serve/refusal.hpp"
#include "tools/serve/worker_queue.hpp"

#include <asio/co_spawn.hpp>

#include <algorithm>

namespace serve {

/// One request, from its queue to its answer.
struct job {
  std::shared_ptr<served_model> served;
  std::shared_ptr<const tensors> inputs;
  time_point deadline;
  time_point queued_at = std::chrono::steady_clock::now();

  event answered{};
  std::optional<tensors> outputs{};
  std::exception_ptr failure{};

  bool awaited = true;
  std::shared_ptr<void> interest{}; ///< In its batch, which stops when the last member lets go.
};

namespace {

/// A model may give outputs faster than a worker formats them, and they would be shed for that.
asio::awaitable<void> let_answers_catch_up(tenant& owner) {
  if (owner.queue.empty() || owner.answer_bytes < limits::tenant_answer_bytes / 8)
    co_return;
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  worker_ticket behind_them{owner, loop, owner.queue.front()->deadline};
  co_await behind_them.try_wait();
}

} // namespace

asio::awaitable<tensors> scheduler::infer(std::shared_ptr<tenant> owner,
                                          std::shared_ptr<served_model> served, tensors inputs,
                                          time_point deadline) {
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  const std::shared_ptr<job> own{
      new job{served, std::make_shared<tensors>(std::move(inputs)), deadline}};
  model_queue::ticket turn{model_queue_, std::move(served)};
  co_await turn.wait(deadline);

  owner->queue.push_back(own);
  ++counts_.queued;
  if (owner->batches < runner_.stream_count()) {
    ++owner->batches;
    asio::co_spawn(loop, work_through_queue(owner), must_succeed);
  }

  // The wait below throws if the client left during the one above.
  const auto withdraw = [&](void*) {
    if (own->answered.is_set())
      return;
    own->awaited = false;
    own->interest.reset();
    counts_.queued -= std::erase(owner->queue, own);
  };
  const std::shared_ptr<void> at_exit{nullptr, withdraw};
  co_await own->answered.wait(deadline);
  if (own->outputs)
    co_return std::move(*own->outputs);
  if (own->failure)
    std::rethrow_exception(own->failure);
  const bool is_queued = std::ranges::count(owner->queue, own) != 0;
  throw refusal{status::gateway_timeout, "the deadline passed while the request was {}",
                is_queued ? "queued" : "waiting for memory or for the device"};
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
  const served_model& served = *members[0]->served;
  batch forming{members[0]->inputs};
  for (auto next = owner.queue.begin(); next != owner.queue.end();) {
    extent grown = forming.size();
    grown.rows += rows_of(*(*next)->inputs);
    if ((*next)->served.get() == &served && grown.rows <= served.max_batch &&
        forming.accepts(*(*next)->inputs) && served.needs.bytes_for(grown) <= share_bytes) {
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
    served_model& served = *members[0]->served;
    const time_point start = std::chrono::steady_clock::now();
    std::vector<tensors> answers =
        co_await runner_.run(served, work, owner.budget, stop.get_token());
    const time_point end = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < members.size(); ++i) {
      members[i]->outputs = std::move(answers[i]);
      members[i]->answered.set();
      served.counts->queued.add(start - members[i]->queued_at);
      served.counts->computed.add(end - start);
    }
    ++served.counts->batches;
    served.counts->rows += work.size().rows;
    counts_.merged_requests += members.size() > 1 ? members.size() : 0;
    metrics_.count_batch(members.size(), work.size().rows);
    co_return;
  } catch (...) {
    if (members.size() == 1) {
      members[0]->failure = std::current_exception();
      members[0]->answered.set();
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
