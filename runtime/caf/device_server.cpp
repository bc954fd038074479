// The actors that stand for a device and a node in the host's system.

#include "troupe/caf.hpp"

#include "base/log.hpp"
#include "runtime/caf/client.hpp"

#include <map>
#include <unordered_map>

namespace troupe {
namespace {

[[maybe_unused]] const bool types_added = compat::add_to_process<caf::id_block::troupe>();

constexpr std::size_t max_clients = 4096;
constexpr std::size_t max_unanswered = 64; // For each client.
constexpr std::chrono::milliseconds prompt_answer{250};
constexpr std::chrono::milliseconds between_expiries{100};

/// The exception that is being handled.
caf::error current_error() {
  try {
    throw;
  } catch (const error& failure) {
    return to_caf(failure);
  } catch (...) {
    return to_caf({errc::task_failed, detail::describe(std::current_exception())});
  }
}

/// Whether the request gives memory back. The way out is never refused.
template <class Request>
bool is_way_out(const Request& request) noexcept {
  if constexpr (std::is_same_v<Request, msg::resize>)
    return request.bytes == 0;
  else
    return std::is_same_v<Request, msg::release>;
}

class device_server final : public device_actor::base {
public:
  device_server(caf::actor_config& settings, std::shared_ptr<detail::served_device> served)
      : device_actor::base(settings), served_(std::move(served)) {}

  [[nodiscard]] const char* name() const override { return "troupe-device"; }

  behavior_type make_behavior() override {
    end_with_device();
    return {
        [this](msg::allocate& request) { return serve<std::vector<buffer_id>>(request); },
        [this](msg::upload& request) { return serve<void>(request); },
        [this](msg::run& request) { return serve<void>(request); },
        [this](msg::download& request) { return serve<std::string>(request); },
        [this](msg::release& request) { return serve<void>(request); },
        [this](msg::reserve& request) { return serve<void>(request); },
        [this](msg::resize& request) { return serve<void>(request); },
        [this](msg::pressure& request) { return serve<pressure_report>(request); },
        [this](msg::report) {
          expire_unclaimed();
          return report();
        },
    };
  }

  void on_exit() override {
    const caf::error reason = fail_state() ? fail_state() : caf::sec::request_receiver_down;
    for (auto& [address, each] : sessions_)
      for (auto& [ticket, waiting] : each.unanswered)
        waiting.promise.deliver(reason);
    sessions_.clear();
    if (device_end_.valid())
      device_end_.cancel();
    device_end_ = {};
    served_.reset();
  }

private:
  using steady = detail::client::clock;

  struct question {
    caf::response_promise promise;
    bool runs_a_task;
    steady::time_point late_from;   ///< Its sender may have given up by then.
    future<memory_pressure> word{}; ///< It may never come, so it must go when its client does.
  };

  struct session {
    explicit session(detail::served_device& served) : client(served) {}

    detail::client client;
    std::map<std::uint64_t, question> unanswered;
  };

  /// As `deliver` would, but the future stays where it is, and does not keep this actor.
  template <class T, class Fn>
  void when_ready(future<T>& pending, Fn fn) {
    const caf::message_id response = new_request_id(caf::message_priority::normal).response_id();
    pending.on_ready([weak = address(), response] {
      if (const auto self = caf::actor_cast<caf::strong_actor_ptr>(weak))
        compat::respond(self, response);
    });
    add_multiplexed_response_handler(response, caf::behavior{std::move(fn)});
  }

  void end_with_device() {
    device_end_ = served_->owner.lost();
    when_ready(device_end_, [this] {
      quit(to_caf(device_end_.error() != nullptr ? *device_end_.error() : device_end_.get()));
    });
  }

  template <class Reply, class Request>
  caf::result<Reply> serve(Request& request) try {
    session& asking = senders_session();
    if (asking.unanswered.size() >= max_unanswered && !is_way_out(request))
      throw error{errc::queue_full,
                  "a client may have " + std::to_string(max_unanswered) + " requests unanswered"};
    steady::time_point late_from = steady::now() + prompt_answer;
    if constexpr (std::is_same_v<Request, msg::allocate>)
      late_from = asking.client.must_wait(request) ? steady::time_point::min() : late_from;
    auto started = asking.client.start(std::move(request));
    const auto from = caf::actor_cast<caf::actor_addr>(current_sender());
    const std::uint64_t ticket = ++last_ticket_;
    question& asked = asking.unanswered
                          .emplace(ticket, question{caf::local_actor::make_response_promise(),
                                                    std::is_same_v<Request, msg::run>, late_from})
                          .first->second;
    if constexpr (std::is_same_v<Request, msg::pressure>) {
      asked.word = std::move(started);
      when_ready(asked.word, [this, from, ticket] {
        this->answer(from, ticket, [](question& own) { return std::move(own.word); });
      });
    } else {
      deliver(this, std::move(started), [this, from, ticket](auto ready) {
        this->answer(from, ticket, [&ready](question&) { return std::move(ready); });
      });
    }
    return caf::delegated<Reply>{};
  } catch (...) {
    return current_error();
  }

  /// Does nothing if the client has gone. `result_of` gives the question's future.
  template <class Fn>
  void answer(const caf::actor_addr& from, std::uint64_t ticket, Fn result_of) {
    if (const auto found = sessions_.find(from); found != sessions_.end())
      if (auto asked = found->second.unanswered.extract(ticket))
        answer(asked.mapped(), found->second.client, result_of(asked.mapped()));
  }

  template <class T>
  void answer(question& asked, detail::client& asking, future<T> ready) try {
    const bool late = steady::now() >= asked.late_from;
    if constexpr (std::is_void_v<decltype(asking.finish(std::move(ready), late))>) {
      asking.finish(std::move(ready), late);
      compat::acknowledge(asked.promise);
    } else {
      asked.promise.deliver(asking.finish(std::move(ready), late));
      if (asking.expire_unclaimed())
        expire_later();
    }
  } catch (...) {
    asked.promise.deliver(current_error());
  }

  void expire_unclaimed() {
    if (steady::now() < next_expiry_)
      return;
    for (auto& [address, each] : sessions_)
      if (each.client.expire_unclaimed())
        expire_later();
  }

  /// A report is the one message that it can send itself. Until that comes it cannot end, so the
  /// delay is short.
  void expire_later() {
    if (const steady::time_point now = steady::now(); now >= next_expiry_) {
      next_expiry_ = now + between_expiries;
      compat::send_later(caf::actor_cast<device_actor>(ctrl()), between_expiries, msg::report{});
    }
  }

  session& senders_session() {
    const auto sender = caf::actor_cast<caf::actor>(current_sender());
    if (!sender)
      throw error{errc::invalid_argument, "an anonymous sender can own no buffers"};
    if (const auto found = sessions_.find(sender.address()); found != sessions_.end())
      return found->second;
    if (sessions_.size() == max_clients)
      throw error{errc::queue_full,
                  "a device actor may have " + std::to_string(max_clients) + " clients"};
    session& made = sessions_.try_emplace(sender.address(), *served_).first->second;
    compat::monitor(this, sender, [this](const caf::actor_addr& gone, const caf::error&) {
      sessions_.erase(gone);
    });
    return made;
  }

  [[nodiscard]] device_report report() const {
    device_report made = served_->report();
    made.clients = sessions_.size();
    for (const auto& [address, each] : sessions_)
      for (const auto& [ticket, waiting] : each.unanswered)
        made.unfinished_tasks += waiting.runs_a_task ? 1 : 0;
    return made;
  }

  std::shared_ptr<detail::served_device> served_;
  future<error> device_end_;
  std::unordered_map<caf::actor_addr, session> sessions_;
  std::uint64_t last_ticket_ = 0;
  steady::time_point next_expiry_;
};

node_actor::behavior_type list_devices(node_actor::pointer self, std::vector<device_actor> given) {
  const auto devices = std::make_shared<std::vector<device_actor>>(std::move(given));
  for (const device_actor& each : *devices)
    compat::monitor(self, caf::actor_cast<caf::actor>(each),
                    [devices](const caf::actor_addr& gone, const caf::error&) {
                      std::erase_if(*devices, [&](auto& one) { return one.address() == gone; });
                    });
  return {[devices](msg::devices) { return *devices; }};
}

} // namespace

void add_message_types(caf::actor_system_config& settings) {
  compat::add_to_config<caf::id_block::troupe>(settings);
}

runtime make_runtime(caf::actor_system& system, config settings) {
  return {std::move(settings), &system};
}

device_actor spawn_device(caf::actor_system& system, const device& served,
                          device_actor_options options) {
  return system.spawn<device_server, caf::detached>(
      std::make_shared<detail::served_device>(served, std::move(options)));
}

node_actor spawn_node(caf::actor_system& system, std::vector<device_actor> devices) {
  if (std::ranges::any_of(devices, std::logical_not{}))
    throw error{errc::invalid_argument, "one of the node's devices is an empty handle"};
  return system.spawn(list_devices, std::move(devices));
}

caf::error to_caf(const error& failure) {
  return compat::make_error(static_cast<errc>(failure.code().value()), failure.what());
}

std::optional<error> from_caf(const caf::error& failure) {
  if (!compat::is_troupes(failure))
    return std::nullopt;
  const errc code{failure.code()};
  const caf::message& context = failure.context();
  return error{code, context.match_elements<std::string>() ? context.get_as<std::string>(0)
                                                           : make_error_code(code).message()};
}

} // namespace troupe
