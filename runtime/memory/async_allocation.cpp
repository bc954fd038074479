// Allocations that wait their turn.

#include "runtime/memory/async_allocation.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/clearing.hpp"

#include <spdlog/fmt/fmt.h>

#include <cassert>
#include <limits>

namespace troupe {
namespace {

using detail::block;
using detail::device_state;
using detail::handle_access;
using detail::instant;

/// A longer timeout is as good as none, and might overflow a clock.
constexpr std::chrono::years longest_timeout{50};

std::size_t total_of(std::span<const std::size_t> sizes) noexcept {
  std::size_t total = 0;
  for (const std::size_t bytes : sizes)
    if (__builtin_add_overflow(total, detail::block_size_for(bytes), &total))
      return std::numeric_limits<std::size_t>::max();
  return total;
}

/// Where the buffers of one request come from: a stream, which it keeps open, or pinned memory.
struct source {
  [[nodiscard]] buffer own(block& allocated) const {
    allocated.stream = nullptr;
    return on ? buffer_on(handle_access::state_of(on), allocated)
              : handle_access::make_buffer(allocated);
  }

  /// Completes the request with the blocks, once none shows another tenant's bytes.
  template <class Value>
  void deliver(const std::shared_ptr<detail::future_state<Value>>& result,
               std::span<block* const> blocks) const {
    std::vector<buffer> buffers;
    detail::nofail([&] { buffers.reserve(blocks.size()); }); // The blocks have no other owner.
    for (block* each : blocks)
      buffers.push_back(own(*each));
    std::uint64_t last_clear = 0;
    try {
      for (block* each : blocks)
        if (each->budget)
          last_clear = std::max(last_clear, clear_for_waiter(*each->budget, *each, heap).number);
    } catch (const error& why) {
      buffers.clear();
      result->fail(why);
      return;
    }
    auto hand_over = [result, buffers = std::move(buffers)]() mutable {
      if constexpr (std::is_same_v<Value, buffer>)
        result->deliver(std::move(buffers.front()));
      else
        result->deliver(std::move(buffers));
    };
    if (last_clear == 0)
      return hand_over();
    std::size_t bytes = 0;
    for (const block* each : blocks)
      bytes += each->memory.size();
    auto& uncleared = heap.device.paging.uncleared_bytes;
    uncleared.add(bytes);
    heap.timeline->issued.when(
        last_clear,
        detail::nofail_job([&uncleared, bytes, hand_over = std::move(hand_over)]() mutable {
          uncleared.subtract(bytes);
          hand_over();
        }));
  }

  detail::shared_heap& heap;
  stream on;
};

/// `Value` is one buffer, or a vector of them.
template <class Value>
future<Value> wait_for(source from, std::span<const std::size_t> sizes,
                       const wait_options& options) {
  device_state& device = from.heap.device;
  if (from.on)
    refuse_allocation_outside_pool(handle_access::state_of(from.on));
  detail::budget_state* budget = budget_on(device, options.budget);
  std::shared_ptr<detail::budget_state> kept_open;
  if (budget != nullptr)
    kept_open = handle_access::share_of(*options.budget);
  else if (from.on && (budget = tasks_budget(device)) != nullptr)
    kept_open = detail::running_task->work.terms->budget;
  const auto result = device.runtime.make_future_state<Value>();

  if constexpr (std::is_same_v<Value, buffer>) {
    const bool stopped = options.stop != nullptr && options.stop->stop_requested();
    const bool has_queue = budget != nullptr && budget->waiters.unanswered() != 0;
    if (block* cached = stopped || has_queue
                            ? nullptr
                            : try_shortcut(from.heap, sizes[0], charged_to(budget))) {
      from.deliver(result, {&cached, 1});
      return future<Value>{result};
    }
  }

  auto request = std::make_unique<detail::waiter>();
  request->heap = &from.heap;
  request->sizes.assign(sizes.begin(), sizes.end());
  request->total_bytes = total_of(sizes);
  request->budget = budget != nullptr ? budget->shared_from_this() : nullptr;
  request->answer = result;
  request->grant = [result, from, kept_open](std::span<block* const> blocks) {
    from.deliver(result, blocks);
  };
  enqueue_waiter(device, from.heap.kind, std::move(request), options);
  return future<Value>{result};
}

} // namespace

detail::budget_state* detail::budget_on(const device_state& device, const budget* named) {
  if (named == nullptr)
    return nullptr;
  budget_state& state = handle_access::state_of(*named);
  if (&state.device != &device)
    throw error{errc::invalid_argument,
                fmt::format("cannot use the budget \"{}\" on {}: it belongs to another device or "
                            "runtime",
                            state.name, to_string(device.where))};
  return &state;
}

instant detail::deadline_of(const wait_options& options) noexcept {
  return options.timeout < longest_timeout ? instant::clock::now() + std::max(options.timeout, {})
                                           : instant::max();
}

void detail::enqueue_waiter(device_state& device, memory_kind kind, std::unique_ptr<waiter> request,
                            const wait_options& options) {
  assert(request->answer && (request->grant || request->on_success));
  memory_account& account = device.account(kind);
  future_core& answer = *request->answer;

  // Each budget has a queue of its own, so that one tenant cannot fill the others'.
  queue_length& length =
      request->budget ? request->budget->waiters : account.waiters_without_budget;
  request->counted_in = &length;
  const std::size_t most = device.runtime.settings.max_waiters;
  if (!length.try_join(most)) {
    answer.fail({errc::queue_full,
                 fmt::format("{} requests{} are already waiting for memory on {}, its max_waiters",
                             most, request->budget ? " of \"" + request->budget->name + '"' : "",
                             to_string(device.place_of(kind)))});
    return;
  }
  account.published.waiters.add(1);

  request->number = device.next_request_number();
  request->priority = options.priority;
  request->is_tried_once = options.timeout <= std::chrono::nanoseconds::zero();
  request->deadline = deadline_of(options);

  device.runtime.record(
      event::wait_began{&device, request->number, request->total_bytes, request->budget.get()},
      "waiting for memory");
  const auto leave = [&device, &account, &length, kind, number = request->number,
                      budget = request->budget, on_success = request->on_success,
                      alive = device.runtime.shared_from_this()](bool cancelled) {
    if (!cancelled && on_success && *on_success)
      (*on_success)();
    length.waiter_answered();
    account.published.waiters.subtract(1);
    device.runtime.record(event::wait_ended{&device, number}, "waiting for memory");
    if (cancelled)
      device.actor.send(withdraw{kind, number});
  };
  answer.before_answering(nofail([&] { return callable<bool>{leave}; })); // It is counted already.
  if (options.stop != nullptr)
    request->on_stop.emplace(*options.stop, [shared = request->answer] { shared->cancel(); });

  // Always by way of the release actor, so that requests arrive in the order that they were made.
  account.waiter_sent(*request);
  device.release.send(wait_for_memory{kind, std::move(request)});
}

future<buffer> stream::async_allocate(std::size_t bytes, const wait_options& options) const {
  return wait_for<buffer>({state().heap_for_buffers(), *this}, {&bytes, 1}, options);
}

future<std::vector<buffer>> stream::async_allocate(std::span<const std::size_t> sizes,
                                                   const wait_options& options) const {
  return wait_for<std::vector<buffer>>({state().heap_for_buffers(), *this}, sizes, options);
}

future<buffer> device::async_allocate_pinned(std::size_t bytes, const wait_options& options) const {
  if (options.budget != nullptr)
    throw error{errc::invalid_argument, "a budget counts a device's own memory, not pinned memory"};
  return wait_for<buffer>({*state().pinned_heap, {}}, {&bytes, 1}, options);
}

} // namespace troupe
