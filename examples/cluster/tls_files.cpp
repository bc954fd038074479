#include "examples/cluster/tls_files.hpp"

#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <memory>
#include <stdexcept>

namespace cluster {

file_copy::file_copy(const std::string& original) : descriptor_(memfd_create("pem", MFD_CLOEXEC)) {
  constexpr std::streamsize max_bytes = 4 << 20;
  std::string text(max_bytes, 0);
  std::ifstream from{original, std::ios::binary};
  from.read(text.data(), max_bytes);
  if (!from.eof() || write(descriptor_, text.data(), static_cast<std::size_t>(from.gcount())) < 0) {
    close(descriptor_);
    throw std::invalid_argument{original + " cannot be read, or is 4 MiB or more"};
  }
}

file_copy::~file_copy() {
  close(descriptor_);
}

tls_files::tls_files(const network_options& options)
    : certificate(options.certificate), key(options.key), authority(options.authority) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial{SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free};
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(trial.get(), certificate.path().c_str()) != 1)
    throw std::invalid_argument{options.certificate + " is not a usable certificate in PEM form"};
  if (SSL_CTX_use_PrivateKey_file(trial.get(), key.path().c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1)
    throw std::invalid_argument{options.key + " is not the key of " + options.certificate +
                                ", in PEM form and with no passphrase"};
  if (SSL_CTX_load_verify_locations(trial.get(), authority.path().c_str(), nullptr) != 1)
    throw std::invalid_argument{options.authority + " holds no certificate in PEM form"};
}

} // namespace cluster
