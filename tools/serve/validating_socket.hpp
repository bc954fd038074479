#pragma once

#include "tools/serve/http_validator.hpp"

#include <asio/ip/tcp.hpp>

#include <memory>
#include <utility>

namespace serve {

/// A socket whose input passes an `http_validator` on its way to RESTinio, which would meet a
/// malformed or oversized request by hanging up without a word. For a loop with one thread.
class validating_socket : public asio::ip::tcp::socket {
public:
  explicit validating_socket(asio::ip::tcp::socket accepted)
      : asio::ip::tcp::socket(std::move(accepted)) {}

  template <class Handler>
  void async_read_some(asio::mutable_buffer into, Handler done) {
    asio::ip::tcp::socket::async_read_some(
        into,
        [this, into, done = std::move(done)](asio::error_code failed, std::size_t bytes) mutable {
          if (failed || (!refused_ && passes({static_cast<const char*>(into.data()), bytes})))
            done(failed, bytes);
          else if (close_now_)
            done(asio::error::connection_aborted, 0);
          else // To close with input unread would reset the connection, and lose the refusal.
            async_read_some(into, std::move(done));
        });
  }

  // By reference, since Asio works out `from` from the very handler that it passes.
  template <class Buffers, class Handler>
  void async_write_some(const Buffers& from, Handler&& done) {
    auto note_end = [this, done = std::forward<Handler>(done)](asio::error_code failed,
                                                               std::size_t bytes) mutable {
      writing_ = false;
      done(failed, bytes);
    };
    writing_ = true;
    asio::ip::tcp::socket::async_write_some(from, std::move(note_end));
  }

private:
  bool passes(std::string_view arrived) {
    if (!validator_)
      validator_ = std::make_unique<http_validator>();
    const http_validator::verdict verdict = validator_->inspect(arrived);
    asio::error_code ignored; // The next read reports a connection that has failed.
    if (!verdict.reply.empty() && !writing_) {
      non_blocking(true, ignored);
      write_some(asio::buffer(verdict.reply), ignored);
    }
    refused_ = verdict.refused;
    close_now_ = verdict.close_now;
    if (refused_)
      shutdown(shutdown_send, ignored);
    return !refused_;
  }

  std::unique_ptr<http_validator> validator_;
  bool writing_ = false; ///< Whether an earlier request's response is on its way out.
  bool refused_ = false;
  bool close_now_ = false;
};

} // namespace serve
