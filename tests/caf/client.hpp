#pragma once

#include "tests/support/expect.hpp"
#include "troupe/caf.hpp"

#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>

#include <future>
#include <optional>
#include <thread>

namespace troupe::testing {

/// A blocking client of one device actor. It throws the errors that it is answered with.
class client {
public:
  client(caf::actor_system& system, device_actor device)
      : self_(system), device_(std::move(device)) {}

  /// Sends a request, whose answer `receive` takes.
  template <class Request>
  auto send(Request request, std::chrono::nanoseconds timeout = compat::forever) {
    return compat::request(self_.ptr(), device_, timeout, std::move(request));
  }

  template <class Reply = void, class Pending>
  static Reply receive(Pending pending) {
    caf::error failure;
    const auto keep_failure = [&](caf::error& why) { failure = std::move(why); };
    std::conditional_t<std::is_void_v<Reply>, int, Reply> reply{};
    if constexpr (std::is_void_v<Reply>)
      std::move(pending).receive([] {}, keep_failure);
    else
      std::move(pending).receive([&](Reply& given) { reply = std::move(given); }, keep_failure);
    if (failure)
      throw from_caf(failure).value_or(error{errc::not_supported, compat::render(failure)});
    return static_cast<Reply>(reply);
  }

  template <class Request>
  void ask(Request request) {
    receive(send(std::move(request)));
  }

  std::vector<buffer_id> allocate(const msg::allocate& request) {
    return receive<std::vector<buffer_id>>(send(request));
  }

  buffer_id allocate_one(std::uint64_t bytes) { return allocate({.sizes = {bytes}}).at(0); }

  std::string download(buffer_id from, std::uint64_t size, std::uint64_t offset = 0) {
    return receive<std::string>(send(msg::download{from, offset, size}));
  }

  device_report report() { return receive<device_report>(send(msg::report{})); }

  /// Asks until the device reports that. Nothing else tells one client about another.
  template <class Predicate>
  void await(Predicate wanted) {
    while (!wanted(report()))
      std::this_thread::yield();
  }

private:
  caf::scoped_actor self_;
  device_actor device_;
};

/// Gives the reason that an actor ends with.
class obituary {
public:
  template <class Handle>
  explicit obituary(const Handle& watched) {
    watched->attach_functor([reason = reason_](const caf::error& why) { reason->set_value(why); });
  }

  [[nodiscard]] caf::error await() const { return reason_->get_future().get(); }

private:
  std::shared_ptr<std::promise<caf::error>> reason_ = std::make_shared<std::promise<caf::error>>();
};

} // namespace troupe::testing
