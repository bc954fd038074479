#include "troupe/budget.hpp"

#include "base/text.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/async_allocation.hpp"

namespace troupe {
namespace {

using detail::budget_state;

/// Blocks share the state, but only handles keep a reservation open.
budget make_handle(const std::shared_ptr<budget_state>& state) {
  const auto close = [state, runtime = state->device.runtime.shared_from_this()](budget_state*) {
    if (state->is_reservation())
      state->close();
  };
  return detail::handle_access::make_budget({state.get(), close});
}

} // namespace

budget device::make_budget(std::string_view name, memory_size limit, budget_options options) const {
  detail::device_state& own = state();
  detail::check_name("a budget", name);
  const std::size_t most = own.main_memory.highest_limit_bytes();
  const auto made = std::make_shared<budget_state>(
      own, std::string{name}, detail::block_size_for(std::min(limit.bytes_of(most), most)),
      options.clears_memory);
  own.actor.send(detail::budget_made{made});
  return make_handle(made);
}

std::string budget::name() const {
  return state().name;
}

budget_stats budget::stats() const {
  const budget_state& own = state();
  return {.limit_bytes = own.limit_bytes,
          .used_bytes = own.used_bytes(),
          .peak_used_bytes = own.peak_bytes.get(),
          .waiters = own.waiters.unanswered()};
}

future<budget> budget::reserve(std::size_t bytes, const wait_options& options) const {
  budget_state& own = state();
  if (own.is_reservation())
    throw error{errc::invalid_argument, "cannot reserve from a reservation"};
  if (options.budget != nullptr)
    throw error{errc::invalid_argument,
                "a reservation is charged to the budget that makes it, so its options name none"};

  const auto result = own.device.runtime.make_future_state<budget>();
  auto request = std::make_unique<detail::waiter>();
  request->total_bytes = detail::block_size_for(bytes);
  request->budget = own.shared_from_this();
  request->answer = result;
  request->reservation = std::make_shared<budget_state>(request->budget, request->total_bytes);
  request->grant = [result, made = request->reservation](auto) {
    result->deliver(make_handle(made));
  };
  enqueue_waiter(own.device, detail::memory_kind::main, std::move(request), options);
  return future<budget>{result};
}

budget_state& budget::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the budget handle is empty"};
  state_->device.runtime.check_process();
  return *state_;
}

} // namespace troupe
