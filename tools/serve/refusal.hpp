#pragma once

#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>

#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace serve {

enum class status {
  ok = 200,
  bad_request = 400,
  not_found = 404,
  method_not_allowed = 405,
  content_too_large = 413,
  unsupported_media_type = 415,
  too_many_requests = 429,
  headers_too_large = 431,
  client_gone = 499, ///< Only ever counted, as nginx does.
  internal_error = 500,
  unavailable = 503,
  gateway_timeout = 504,
  insufficient_storage = 507,
};

/// The words that follow the number in a status line.
const char* phrase_of(status code);

/// Ends one request, with a status and a message for its client.
class refusal : public std::runtime_error {
public:
  template <class... Args>
  refusal(status code, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)), code(code) {}

  /// What a client is told of any failure, troupe's included.
  static refusal from(const std::exception_ptr& failure);

  status code;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw refusal{status::bad_request, message, std::forward<Args>(args)...};
}

/// The code of the shortage of memory behind a failure, if that is what it was.
std::optional<troupe::errc> shortage_behind(const troupe::error& failure);

/// A client's own text in quotes, cut to a length that suits a message.
std::string excerpt(std::string_view text);

} // namespace serve
