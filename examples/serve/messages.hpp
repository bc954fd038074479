#pragma once

#include "examples/serve/refusal.hpp"

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace serve {

/// Borrows from the HTTP server until the request has its response.
struct http_request {
  std::string_view method;
  std::string_view path;
  std::string_view body;
  std::function<std::optional<std::string_view>(std::string_view name)> header;
  std::size_t open_connections = 0; ///< In the whole server, when it arrived.
};

struct http_response {
  status code = status::ok;
  std::string body{};
  std::vector<std::pair<std::string, std::string>> headers{};
};

/// Gives the size of the JSON at the start of a body, when binary tensors follow it.
inline constexpr const char* json_length_header = "Inference-Header-Content-Length";

} // namespace serve
