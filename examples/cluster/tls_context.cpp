#include "examples/cluster/tls_context.hpp"

#include <new>
#include <stdexcept>

namespace cluster {

tls_context::tls_context(const network_options& options)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* made = context_.get();
  if (made == nullptr)
    throw std::runtime_error{"OpenSSL cannot start"};
  SSL_CTX_set_default_passwd_cb(made, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(made, options.certificate.c_str()) != 1)
    throw std::invalid_argument{options.certificate + " is not a usable certificate in PEM form"};
  if (SSL_CTX_use_PrivateKey_file(made, options.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(made) != 1)
    throw std::invalid_argument{options.key + " is not the key of " + options.certificate +
                                ", in PEM form and with no passphrase"};
  if (SSL_CTX_load_verify_locations(made, options.authority.c_str(), nullptr) != 1)
    throw std::invalid_argument{options.authority + " holds no certificate in PEM form"};

  SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
  SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION); // So a write never waits for a read.
  SSL_CTX_set_num_tickets(made, 0);
}

tls_session tls_context::session_for_client() const {
  tls_session made = new_session();
  SSL_set_accept_state(made.get());
  return made;
}

tls_session tls_context::session_with_node(const std::string& host) const {
  tls_session made = new_session();
  SSL_set_connect_state(made.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(made.get()), host.c_str()) != 1 &&
      (host.empty() || SSL_set1_host(made.get(), host.c_str()) != 1))
    throw std::runtime_error{'"' + host + "\" is not a host's name or address"};
  return made;
}

tls_session tls_context::new_session() const {
  tls_session made{SSL_new(context_.get()), SSL_free};
  if (made == nullptr)
    throw std::bad_alloc{};
  return made;
}

bool has_wrong_host(const tls_session& ended) {
  const long verdict = SSL_get_verify_result(ended.get());
  return verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
}

} // namespace cluster
