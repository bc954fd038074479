#pragma once

#include "troupe/caf/compat.hpp"
#include "troupe/future.hpp"

#include <concepts>
#include <memory>
#include <utility>

namespace troupe {

/// Delivers `pending`, once it is ready, through the mailbox of `self`, which hands it to `fn` as
/// it would the response to a request. So any event-based actor, typed or not, can wait for any
/// future, and it stays alive meanwhile. If it is ended first, the future is dropped.
///
/// Call it from `self`'s own handlers. Throws as `future::on_ready` does.
template <class T, std::invocable<future<T>> Fn>
void deliver(caf::scheduled_actor* self, future<T> pending, Fn fn) {
  const caf::message_id response =
      self->new_request_id(caf::message_priority::normal).response_id();
  const auto ring = [to = caf::strong_actor_ptr{self->ctrl()}, response] {
    compat::respond(to, response);
  };
  pending.ready() ? ring() : pending.on_ready(ring);

  // CAF may copy a handler.
  auto held = std::make_shared<std::pair<future<T>, Fn>>(std::move(pending), std::move(fn));
  self->add_multiplexed_response_handler(
      response, caf::behavior{[held] { held->second(std::move(held->first)); }});
}

} // namespace troupe
