#include "examples/cluster/tls_transport.hpp"

#include <caf/io/abstract_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/doorman_impl.hpp>
#include <caf/io/network/stream_impl.hpp>
#include <openssl/err.h>

#include <csignal>
#include <functional>
#include <utility>

namespace cluster {
namespace {

namespace sockets = caf::io::network;
using sockets::rw_state;

sockets::default_multiplexer& multiplexer_of(caf::actor_system& system) {
  return dynamic_cast<sockets::default_multiplexer&>(system.middleman().backend());
}

/// What CAF's stream calls in place of `recv` and `send`. Reading also drives the handshake.
class tls_policy {
public:
  tls_policy(SSL* session, std::function<void()> on_secured)
      : session_(session), on_secured_(std::move(on_secured)) {}

  rw_state read_some(std::size_t& done, int /*socket*/, void* to, std::size_t bytes) {
    ERR_clear_error();
    done = 0;
    const rw_state state = state_after(SSL_read_ex(session_, to, bytes, &done));
    if (state == rw_state::success && on_secured_ && SSL_is_init_finished(session_) == 1)
      std::exchange(on_secured_, {})();
    return state;
  }

  rw_state write_some(std::size_t& done, int /*socket*/, const void* from, std::size_t bytes) {
    ERR_clear_error();
    done = 0;
    return state_after(SSL_write_ex(session_, from, bytes, &done));
  }

  /// The socket does not announce bytes that OpenSSL has taken from it already.
  [[nodiscard]] bool must_read_more(int /*socket*/, std::size_t /*wanted*/) const {
    return SSL_pending(session_) > 0;
  }

private:
  [[nodiscard]] rw_state state_after(int result) const {
    const int why = SSL_get_error(session_, result);
    return why == SSL_ERROR_NONE || why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE
               ? rw_state::success
               : rw_state::failure;
  }

  SSL* session_;
  std::function<void()> on_secured_;
};

class tls_scribe final : public caf::io::scribe {
public:
  using bytes = decltype(std::declval<scribe&>().wr_buf());

  tls_scribe(sockets::default_multiplexer& loop, int socket, tls_session session)
      : scribe(sockets::conn_hdl_from_socket(socket)), session_(std::move(session)),
        stream_(loop, socket, session_.get(), [this] { start_writing(); }) {
    (void)sockets::nonblocking(socket, true);
    SSL_set_fd(session_.get(), socket);
  }

  void configure_read(caf::io::receive_policy::config wanted) override {
    stream_.configure_read(wanted);
    if (!std::exchange(launched_, true))
      launch();
  }

  /// A socket is always writable during the handshake, so to ask for that sooner would spin.
  void flush() override {
    if (secured_)
      stream_.flush(this);
  }

  void graceful_shutdown() override {
    stream_.graceful_shutdown();
    detach(&stream_.backend(), false);
  }

  [[nodiscard]] std::string addr() const override {
    const auto found = sockets::remote_addr_of_fd(stream_.fd());
    return found ? *found : "";
  }

  [[nodiscard]] std::uint16_t port() const override {
    const auto found = sockets::remote_port_of_fd(stream_.fd());
    return found ? *found : 0;
  }

  void ack_writes(bool enable) override { stream_.ack_writes(enable); }
  bytes wr_buf() override { return stream_.wr_buf(); }
  bytes rd_buf() override { return stream_.rd_buf(); }
  void add_to_loop() override { stream_.activate(this); }
  void remove_from_loop() override { stream_.passivate(); }

private:
  /// On the middleman's thread, where OpenSSL will write to sockets that may have closed.
  void launch() {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    if (SSL_is_server(session_.get()) == 0)
      SSL_do_handshake(session_.get()); // It speaks first. The next read finds any failure.
    stream_.start(this);
  }

  void start_writing() {
    secured_ = true;
    if (!detached())
      flush();
  }

  tls_session session_;
  sockets::stream_impl<tls_policy> stream_;
  bool launched_ = false;
  bool secured_ = false;
};

class tls_doorman final : public sockets::doorman_impl {
public:
  tls_doorman(sockets::default_multiplexer& loop, int socket, tls_context context)
      : doorman_impl(loop, socket), context_(std::move(context)) {}

  bool new_connection() override {
    if (detached())
      return false;
    const auto accepted = caf::make_counted<tls_scribe>(
        acceptor_.backend(), acceptor_.accepted_socket(), context_.session_for_client());
    parent()->add_scribe(accepted);
    return doorman::new_connection(&acceptor_.backend(), accepted->hdl());
  }

private:
  tls_context context_;
};

} // namespace

caf::io::scribe_ptr make_tls_scribe(caf::actor_system& system, int socket, tls_session session) {
  return caf::make_counted<tls_scribe>(multiplexer_of(system), socket, std::move(session));
}

caf::io::doorman_ptr make_tls_doorman(caf::actor_system& system, int socket, tls_context context) {
  return caf::make_counted<tls_doorman>(multiplexer_of(system), socket, std::move(context));
}

} // namespace cluster
