#pragma once

#include "examples/cluster/options.hpp"

#include <openssl/ssl.h>

#include <memory>
#include <string>

namespace cluster {

/// OpenSSL's state for one connection.
using tls_session = std::shared_ptr<SSL>;

/// This end's identity, and the authority that must have signed the other end's. Thread-safe.
class tls_context {
public:
  /// Reads the files once. Throws, naming the one that will not do.
  explicit tls_context(const network_options& options);

  [[nodiscard]] tls_session session_for_client() const;

  /// Its handshake fails unless the node's certificate names `host`, a name or an address.
  [[nodiscard]] tls_session session_with_node(const std::string& host) const;

private:
  [[nodiscard]] tls_session new_session() const;

  std::shared_ptr<SSL_CTX> context_;
};

/// Whether that is why a handshake has failed.
bool has_wrong_host(const tls_session& ended);

} // namespace cluster
