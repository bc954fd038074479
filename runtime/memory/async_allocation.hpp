#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/options.hpp"

#include <memory>

namespace troupe::detail {

/// The budget behind a handle that a request to `device` names, or null if it names none.
/// Throws `invalid_argument` for an empty handle or another device's budget.
budget_state* budget_on(const device_state& device, const budget* named);

instant deadline_of(const wait_options& options) noexcept;

/// Completes a request with `options`, and sends it to wait for the device's memory of that kind.
/// @pre It has its heap, sizes, budget, answer and `grant`.
void enqueue_waiter(device_state& device, memory_kind kind, std::unique_ptr<waiter> request,
                    const wait_options& options);

} // namespace troupe::detail
