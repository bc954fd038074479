#include "examples/serve/http.hpp"

#include "examples/serve/limits.hpp"
#include "examples/serve/response.hpp"
#include "examples/serve/validating_socket.hpp"

#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <restinio/http_server.hpp>

#include <list>
#include <map>

namespace serve {
namespace {

/// Knows the open connections, and cancels the requests of one that closes.
class connections {
public:
  [[nodiscard]] std::size_t count() const { return open_.size(); }

  /// Fires when the connection closes, if the caller has kept it.
  std::shared_ptr<asio::cancellation_signal> watch(restinio::connection_id_t id) {
    auto signal = std::make_shared<asio::cancellation_signal>();
    watchers& all = open_.at(id);
    all.remove_if([](const auto& each) { return each.expired(); });
    all.push_back(signal);
    return signal;
  }

  // RESTinio calls these two.

  restinio::ip_blocker::inspection_result_t
  inspect(const restinio::ip_blocker::incoming_info_t&) noexcept {
    return count() < limits::open_connections ? restinio::ip_blocker::allow()
                                              : restinio::ip_blocker::deny();
  }

  void state_changed(const restinio::connection_state::notice_t& notice) {
    if (restinio::holds_alternative<restinio::connection_state::accepted_t>(notice.cause()))
      open_[notice.connection_id()];
    else if (const auto closed = open_.extract(notice.connection_id()))
      for (const auto& each : closed.mapped())
        if (const auto signal = each.lock())
          signal->emit(asio::cancellation_type::terminal);
  }

private:
  using watchers = std::list<std::weak_ptr<asio::cancellation_signal>>;
  std::map<restinio::connection_id_t, watchers> open_;
};

struct server_traits : restinio::default_single_thread_traits_t {
  using stream_socket_t = validating_socket;
  using connection_state_listener_t = connections;
  using ip_blocker_t = connections;
};

} // namespace

class http_server::state {
public:
  state(asio::io_context& loop, const asio::ip::tcp::endpoint& where, handler respond)
      : respond_(std::move(respond)),
        server_(restinio::external_io_context(loop), settings(where)) {
    server_.open_sync();
  }

  void report_if_idle() const {
    if (owed_ == 0 && on_idle)
      on_idle();
  }

  asio::ip::tcp::endpoint bound;
  std::function<void()> on_idle;

private:
  restinio::server_settings_t<server_traits> settings(const asio::ip::tcp::endpoint& where) {
    return restinio::server_settings_t<server_traits>{}
        .address(where.address())
        .port(where.port())
        .acceptor_post_bind_hook([this](auto& acceptor) { bound = acceptor.local_endpoint(); })
        .socket_options_setter(
            [](auto& socket) { socket.set_option(asio::ip::tcp::no_delay{true}); })
        .connection_state_listener(connections_)
        .ip_blocker(connections_)
        .buffer_size(limits::header_bytes)
        // With room for a second request it goes on reading, and so sees the client hang up.
        .max_pipelined_requests(2)
        .read_next_http_message_timelimit(limits::transfer_time)
        .write_http_response_timelimit(limits::transfer_time)
        .handle_request_timeout(std::chrono::hours{24}) // The handler has its own deadlines.
        .request_handler([this](const restinio::request_handle_t& request) {
          accept(request);
          return restinio::request_accepted();
        });
  }

  void accept(const restinio::request_handle_t& request) {
    const auto hang_up = connections_->watch(request->connection_id());
    const auto finish = [this, request, hang_up](const std::exception_ptr& failure,
                                                 http_response response) {
      send(*request, failure ? write_refusal(refusal::from(failure)) : std::move(response));
    };
    ++owed_;
    asio::co_spawn(server_.io_context(), handle(*request),
                   asio::bind_cancellation_slot(hang_up->slot(), finish));
  }

  asio::awaitable<http_response> handle(const restinio::request_t& given) {
    http_request request;
    request.method = given.header().method().c_str();
    request.path = given.header().path();
    request.body = given.body();
    request.open_connections = connections_->count();
    request.header = [&](std::string_view name) -> std::optional<std::string_view> {
      const std::string* value = given.header().try_get_field(name);
      return value != nullptr ? std::optional<std::string_view>{*value} : std::nullopt;
    };
    co_return co_await respond_(request);
  }

  void send(restinio::request_t& request, http_response response) {
    auto reply = request.create_response<restinio::user_controlled_output_t>(
        {restinio::http_status_code_t{static_cast<std::uint16_t>(response.code)},
         phrase_of(response.code)});
    for (auto& [name, value] : response.headers)
      reply.append_header(std::move(name), std::move(value));
    if (connections_->count() > limits::served_connections)
      reply.connection_close();
    reply.set_content_length(response.body.size());
    if (request.header().method() != restinio::http_method_head())
      reply.set_body(std::move(response.body));
    reply.done([this](const asio::error_code&) {
      --owed_;
      report_if_idle();
    });
  }

  handler respond_;
  std::size_t owed_ = 0;
  std::shared_ptr<connections> connections_ = std::make_shared<connections>();
  restinio::http_server_t<server_traits> server_;
};

http_server::http_server(asio::io_context& loop, const asio::ip::tcp::endpoint& where,
                         handler respond) try
    : state_(std::make_unique<state>(loop, where, std::move(respond))) {
} catch (const std::system_error& why) {
  throw std::system_error{why.code(), fmt::format("cannot listen on port {} of {}", where.port(),
                                                  where.address().to_string())};
}

http_server::~http_server() = default;

asio::ip::tcp::endpoint http_server::endpoint() const {
  return state_->bound;
}

void http_server::when_idle(std::function<void()> fn) {
  state_->on_idle = std::move(fn);
  state_->report_if_idle();
}

} // namespace serve
