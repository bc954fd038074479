#pragma once

#include "examples/decode/engine.hpp"
#include "examples/decode/request.hpp"

#include <functional>

namespace decode {

/// Completes the request, however often it is preempted, and calls `on_token` after each new token.
/// Throws `cancelled` once its stop source is signalled, and whatever else troupe fails it with.
asio::awaitable<void> generate(engine& runner, troupe::budget tenant, request& asked,
                               std::function<void()> on_token);

} // namespace decode
