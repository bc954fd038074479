#include "tools/serve/http.hpp"

#include "tools/serve/connections.hpp"
#include "tools/serve/limits.hpp"
#include "tools/serve/listener.hpp"
#include "tools/serve/path.hpp"
#include "tools/serve/response.hpp"
#include "tools/serve/validating_socket.hpp"

#include <asio/bind_cancellation_slot.hpp>
#include <asio/co_spawn.hpp>
#include <restinio/http_server.hpp>

namespace serve {
namespace {

struct server_traits : restinio::default_single_thread_traits_t {
  using stream_socket_t = validating_socket;
  using connection_state_listener_t = connections;
};

std::optional<std::string_view> find_header(const restinio::request_t& in, std::string_view name) {
  std::optional<std::string_view> found;
  in.header().for_each_value_of(name, [&](std::string_view value) {
    value = value.substr(0, value.find_last_not_of(" \t") + 1); // The parser trims only the start.
    if (found.value_or(value) != value)
      reject("the header {} is given twice, with different values", name);
    found = value;
    return restinio::http_header_fields_t::continue_enumeration();
  });
  return found;
}

} // namespace

class http_server::state {
public:
  state(asio::io_context& loop, const asio::ip::tcp::endpoint& where, handler respond)
      : loop_(loop), respond_(std::move(respond)), settings_(make_settings()),
        listener_(loop, where, std::bind_front(&state::connect, this)) {
    timers_->start();
  }

  state(const state&) = delete;
  state& operator=(const state&) = delete;
  ~state() { timers_->stop(); }

  [[nodiscard]] asio::ip::tcp::endpoint endpoint() const { return listener_.endpoint(); }
  void cut_off() const { connections_->cut_off(); }

  void report_if_idle() const {
    if (owed_ == 0 && on_idle)
      on_idle();
  }

  std::function<void()> on_idle;

private:
  // These are what RESTinio's own server puts behind its acceptor.
  using connection = restinio::impl::connection_t<server_traits>;
  using connection_settings = restinio::impl::connection_settings_t<server_traits>;

  std::shared_ptr<connection_settings> make_settings() {
    restinio::server_settings_t<server_traits> wanted;
    wanted.connection_state_listener(connections_)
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
    return std::make_shared<connection_settings>(
        std::move(wanted),
        restinio::impl::create_parser_settings<server_traits::http_methods_mapper_t>(), timers_);
  }

  void connect(asio::ip::tcp::socket accepted) {
    if (connections_->count() >= most_connections_)
      return;
    asio::error_code ignored; // The first read reports a connection that has failed.
    accepted.set_option(asio::ip::tcp::no_delay{true}, ignored);
    connections_->add(++last_id_, accepted.native_handle());
    std::make_shared<connection>(last_id_, validating_socket{std::move(accepted)}, settings_,
                                 restinio::endpoint_t{}, connection::lifetime_monitor_t{nullptr})
        ->init();
  }

  void accept(const restinio::request_handle_t& request) {
    const auto hang_up = connections_->watch(request->connection_id());
    const auto finish = [this, request, hang_up](const std::exception_ptr& failure,
                                                 http_response response) {
      send(*request, failure ? write_refusal(refusal::from(failure)) : std::move(response));
    };
    ++owed_;
    asio::co_spawn(loop_, handle(*request), asio::bind_cancellation_slot(hang_up->slot(), finish));
  }

  asio::awaitable<http_response> handle(const restinio::request_t& given) {
    http_request request;
    request.method = given.header().method().c_str();
    request.path = normal_path(given.header().path());
    request.body = given.body();
    request.open_connections = connections_->count();
    request.most_connections = served_connections_;
    request.header = [&](std::string_view name) { return find_header(given, name); };
    co_return co_await respond_(request);
  }

  void send(restinio::request_t& request, http_response response) {
    auto reply = request.create_response<restinio::user_controlled_output_t>(
        {restinio::http_status_code_t{static_cast<std::uint16_t>(response.code)},
         phrase_of(response.code)});
    for (auto& [name, value] : response.headers)
      reply.append_header(std::move(name), std::move(value));
    if (connections_->count() > served_connections_)
      reply.connection_close();
    reply.set_content_length(response.body.size());
    if (request.header().method() != restinio::http_method_head())
      reply.set_body(std::move(response.body));
    reply.done([this, claim = std::move(response.claim)](const asio::error_code&) mutable {
      claim.reset();
      --owed_;
      report_if_idle();
    });
  }

  asio::io_context& loop_;
  handler respond_;
  const std::size_t most_connections_ = most_connections();
  const std::size_t served_connections_ = most_connections_ - most_connections_ / 10;
  restinio::connection_id_t last_id_ = 0;
  std::size_t owed_ = 0;
  std::shared_ptr<connections> connections_ = std::make_shared<connections>();
  std::shared_ptr<restinio::asio_timer_manager_t> timers_ =
      restinio::asio_timer_manager_t::factory_t{}.create(loop_);
  std::shared_ptr<connection_settings> settings_;
  listener listener_;
};

http_server::http_server(asio::io_context& loop, const asio::ip::tcp::endpoint& where,
                         handler respond)
    : state_(std::make_unique<state>(loop, where, std::move(respond))) {}

http_server::~http_server() = default;

asio::ip::tcp::endpoint http_server::endpoint() const {
  return state_->endpoint();
}

void http_server::cut_off() {
  state_->cut_off();
}

void http_server::when_idle(std::function<void()> fn) {
  state_->on_idle = std::move(fn);
  state_->report_if_idle();
}

} // namespace serve
