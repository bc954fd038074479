#include "tools/serve/refusal.hpp"

#include "tools/serve/limits.hpp"

namespace serve {
namespace {

status status_of(const std::error_code& code) {
  using troupe::errc;
  for (const auto passing : {errc::out_of_memory, errc::would_block, errc::queue_full,
                             errc::device_lost, errc::shut_down})
    if (code == passing)
      return status::unavailable;
  return status::internal_error;
}

} // namespace

const char* phrase_of(status code) {
  // clang-format off
  switch (code) {
  case status::ok: return "OK";
  case status::bad_request: return "Bad Request";
  case status::not_found: return "Not Found";
  case status::method_not_allowed: return "Method Not Allowed";
  case status::content_too_large: return "Content Too Large";
  case status::unsupported_media_type: return "Unsupported Media Type";
  case status::too_many_requests: return "Too Many Requests";
  case status::headers_too_large: return "Request Header Fields Too Large";
  case status::client_gone: return "Client Closed Request";
  case status::unavailable: return "Service Unavailable";
  case status::gateway_timeout: return "Gateway Timeout";
  case status::insufficient_storage: return "Insufficient Storage";
  case status::internal_error: break;
  }
  // clang-format on
  return "Internal Server Error";
}

refusal refusal::from(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const refusal& deliberate) {
    return deliberate;
  } catch (const troupe::error& why) {
    return why.cause() ? from(why.cause()) : refusal{status_of(why.code()), "{}", why.what()};
  } catch (const std::exception& why) {
    return {status::internal_error, "{}", why.what()};
  }
}

std::optional<troupe::errc> shortage_behind(const troupe::error& failure) {
  using troupe::errc;
  for (const errc code : {errc::over_budget, errc::out_of_memory, errc::would_block})
    if (failure.code() == code)
      return code;
  try {
    if (failure.cause())
      std::rethrow_exception(failure.cause());
  } catch (const troupe::error& cause) {
    return shortage_behind(cause);
  } catch (...) { // Some other kind of failure.
  }
  return std::nullopt;
}

std::string excerpt(std::string_view text) {
  return fmt::format("'{}{}'", text.substr(0, limits::name_bytes),
                     text.size() > limits::name_bytes ? "..." : "");
}

} // namespace serve
