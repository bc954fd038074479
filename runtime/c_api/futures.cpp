// The functions of troupe.h for reservations and pressure, and those of any future.

#include "runtime/c_api/futures.hpp"

#include "runtime/c_api/process_runtime.hpp"

using namespace troupe;
using namespace troupe::detail;

namespace {

/// Runs the body of a C function that answers yes or no, which is no for a null future.
template <class Question>
int ask_future(const troupe_future* future, Question question) noexcept {
  bool answer = false;
  (void)guarded([&] { answer = std::visit(question, require(future, "future").pending); });
  return answer ? 1 : 0;
}

} // namespace

troupe_status troupe_reserve(const troupe_budget* budget, size_t bytes,
                             const troupe_wait_options* options, size_t options_bytes,
                             troupe_future** future) {
  return start(future, [&] {
    return require(budget, "budget").handle.reserve(bytes, read_options(options, options_bytes));
  });
}

troupe_status troupe_resize(const troupe_budget* reservation, size_t bytes,
                            const troupe_wait_options* options, size_t options_bytes,
                            troupe_future** future) {
  return start_or_wait(future, [&] {
    return require(reservation, "reservation")
        .handle.resize(bytes, read_options(options, options_bytes));
  });
}

troupe_status troupe_pressure(troupe_device* device, troupe_future** future) {
  return start(future, [&] { return require(device, "device").handle().pressure(); });
}

int troupe_future_ready(const troupe_future* future) {
  return ask_future(future, [](const auto& each) { return !each.valid() || each.ready(); });
}

troupe_status troupe_future_wait(const troupe_future* future) {
  return guarded([&] { require(future, "future").wait(); });
}

int troupe_future_cancel(const troupe_future* future) {
  return ask_future(future, [](const auto& each) { return each.valid() && each.cancel(); });
}

troupe_status troupe_future_on_ready(troupe_future* future, void (*ready)(void* context),
                                     void* context) {
  return guarded([&] {
    require(ready, "ready");
    std::visit([&](auto& each) { each.on_ready([ready, context] { ready(context); }); },
               require(future, "future").pending);
  });
}

troupe_status troupe_get_reservation(troupe_future* future, troupe_budget** reservation) {
  return guarded([&] {
    require(reservation, "reservation") = nullptr;
    auto made = std::make_unique<troupe_budget>();
    made->handle = require(future, "future").take<budget>();
    *reservation = made.release();
  });
}

troupe_status troupe_get_pressure(troupe_future* future, troupe_memory_pressure* pressure,
                                  size_t pressure_bytes) {
  return guarded([&] {
    require(pressure, "pressure");
    const auto word = require(future, "future").take<memory_pressure>();
    if (word.budget)
      future->budget_name = word.budget.name();
    copy_out({word.bytes_short, word.budget ? future->budget_name.c_str() : nullptr,
              word.over_budget ? 1 : 0},
             *pressure, pressure_bytes);
  });
}

void troupe_drop_future(troupe_future* future) {
  delete future;
}
