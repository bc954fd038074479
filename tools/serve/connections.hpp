#pragma once

#include <asio/cancellation_signal.hpp>
#include <restinio/connection_state_listener.hpp>

#include <sys/socket.h>

#include <list>
#include <map>
#include <memory>

namespace serve {

/// Knows the open connections, and cancels the requests of one that closes.
class connections {
public:
  [[nodiscard]] std::size_t count() const { return open_.size(); }

  void add(restinio::connection_id_t id, int socket) { open_[id].socket = socket; }

  /// Fires when the connection closes, if the caller has kept it.
  std::shared_ptr<asio::cancellation_signal> watch(restinio::connection_id_t id) {
    auto signal = std::make_shared<asio::cancellation_signal>();
    auto& all = open_.at(id).watchers;
    all.remove_if([](const auto& each) { return each.expired(); });
    all.push_back(signal);
    return signal;
  }

  /// Fails every read and write, upon which RESTinio closes the connections.
  void cut_off() const {
    for (const auto& [id, each] : open_) {
      shutdown(each.socket, SHUT_RDWR);
      each.cancel_requests(); // With its pipeline full, it may be neither reading nor writing.
    }
  }

  /// RESTinio calls this.
  void state_changed(const restinio::connection_state::notice_t& notice) {
    if (restinio::holds_alternative<restinio::connection_state::accepted_t>(notice.cause()))
      return;
    if (const auto closed = open_.extract(notice.connection_id()))
      closed.mapped().cancel_requests();
  }

private:
  struct connection {
    void cancel_requests() const {
      for (const auto& each : watchers)
        if (const auto signal = each.lock())
          signal->emit(asio::cancellation_type::terminal);
    }

    int socket = -1;
    std::list<std::weak_ptr<asio::cancellation_signal>> watchers;
  };

  std::map<restinio::connection_id_t, connection> open_;
};

} // namespace serve
