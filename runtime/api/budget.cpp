#include "troupe/budget.hpp"

#include "base/text.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/async_allocation.hpp"

namespace troupe {
namespace {

using detail::budget_state;
using detail::device_state;

std::size_t limit_on(const device_state& device, memory_size limit) noexcept {
  const std::size_t most = device.main_memory.highest_limit_bytes();
  return detail::block_size_for(std::min(limit.bytes_of(most), most));
}

std::size_t share_within(std::size_t limit_bytes, const device_state& device, memory_size share) {
  const std::size_t bytes =
      detail::block_size_for(share.bytes_of(device.main_memory.limit_bytes()));
  if (bytes > limit_bytes)
    throw error{errc::invalid_argument, "cannot guarantee " + format_bytes(bytes) +
                                            " to a budget with a limit of " +
                                            format_bytes(limit_bytes)};
  return bytes;
}

void change(budget_state& own, std::size_t limit_bytes, std::optional<std::size_t> share) {
  if (own.is_reservation())
    throw error{errc::invalid_argument, "a reservation has no limit to set; resize it"};
  detail::ask_and_wait<detail::change_budget>(own.device.actor, own.shared_from_this(), limit_bytes,
                                              share);
}

/// A request for `bytes` more in a reservation, which lacks only its answer.
std::unique_ptr<detail::waiter> request_for(std::shared_ptr<budget_state> reservation,
                                            std::size_t bytes) {
  auto request = std::make_unique<detail::waiter>();
  request->total_bytes = bytes;
  if (bytes != 0)
    request->sizes = {bytes};
  request->budget = reservation->parent;
  request->reservation = std::move(reservation);
  return request;
}

void refuse_budget_in(const wait_options& options) {
  if (options.budget != nullptr)
    throw error{errc::invalid_argument,
                "a reservation is charged to the budget that makes it, so its options name none"};
}

} // namespace

budget device::make_budget(std::string_view name, memory_size limit, budget_options options) const {
  device_state& own = state();
  detail::check_name("a budget", name);
  const std::size_t limit_bytes = limit_on(own, limit);
  const std::size_t share = share_within(limit_bytes, own, options.guaranteed);
  const auto made =
      std::make_shared<budget_state>(own, std::string{name}, limit_bytes, options.clears_memory);
  own.actor.send(detail::budget_made{made});
  budget handle = made->make_handle();
  if (share != 0)
    change(*made, limit_bytes, share);
  return handle;
}

std::string budget::name() const {
  return state().name;
}

budget_stats budget::stats() const {
  const budget_state& own = state();
  return {.limit_bytes = own.limit_bytes(),
          .used_bytes = own.used_bytes(),
          .peak_used_bytes = own.peak_bytes.get(),
          .waiters = own.waiters.unanswered(),
          .guaranteed_bytes = own.guaranteed_bytes.get()};
}

void budget::set_limit(memory_size limit) const {
  change(state(), limit_on(state().device, limit), std::nullopt);
}

void budget::set_limit(memory_size limit, memory_size guaranteed) const {
  const std::size_t limit_bytes = limit_on(state().device, limit);
  change(state(), limit_bytes, share_within(limit_bytes, state().device, guaranteed));
}

future<budget> budget::reserve(std::size_t bytes, const wait_options& options) const {
  budget_state& own = state();
  if (own.is_reservation())
    throw error{errc::invalid_argument, "cannot reserve from a reservation"};
  refuse_budget_in(options);

  const auto result = own.device.runtime.make_future_state<budget>();
  const auto made = std::make_shared<budget_state>(own.shared_from_this(), options.priority);
  auto request = request_for(made, detail::block_size_for(bytes));
  request->answer = result;
  request->grant = [result, made](auto) {
    result->deliver(detail::nofail([&] { return made->make_handle(); }));
  };
  enqueue_waiter(own.device, detail::memory_kind::main, std::move(request), options);
  return future<budget>{result};
}

future<void> budget::resize(std::size_t bytes, const wait_options& options) const {
  budget_state& own = state();
  if (!own.is_reservation())
    throw error{errc::invalid_argument, "only a reservation can be resized; set a budget's limit"};
  refuse_budget_in(options);

  const auto result = own.device.runtime.make_future_state<void>();
  const std::size_t wanted = detail::block_size_for(bytes);
  const std::size_t present = own.size_bytes();
  if (wanted <= present) {
    own.shrink_to(wanted);
    result->succeed();
    return future<void>{result};
  }

  auto request = request_for(own.shared_from_this(), wanted - present);
  request->grown_bytes = wanted;
  request->on_success = std::make_shared<detail::job>();
  request->answer = result;
  wait_options terms = options;
  terms.priority = options.priority != 0 ? options.priority : own.priority;
  enqueue_waiter(own.device, detail::memory_kind::main, std::move(request), terms);
  return future<void>{result};
}

budget_state& budget::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the budget handle is empty"};
  state_->device.runtime.check_process();
  return *state_;
}

} // namespace troupe
