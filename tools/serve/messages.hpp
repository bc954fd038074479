#pragma once

#include "tools/serve/refusal.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace serve {

/// Borrows from the HTTP server until the request has its response.
struct http_request {
  std::string_view method;
  std::string path; ///< As `normal_path` spells it.
  std::string_view body;
  /// Without the spaces around it. Throws a `refusal` if it is given twice with different values.
  std::function<std::optional<std::string_view>(std::string_view name)> header;
  std::size_t open_connections = 0; ///< In the whole server, when it arrived.
  std::size_t most_connections = 0; ///< Beyond this many, only monitoring is served.
};

struct http_response {
  status code = status::ok;
  std::string body{};
  std::vector<std::pair<std::string, std::string>> headers{};
  std::shared_ptr<void> claim{}; ///< Kept until it has been written, or the client has gone.
};

/// Gives the size of the JSON at the start of a body, when binary tensors follow it.
inline constexpr const char* json_length_header = "Inference-Header-Content-Length";

} // namespace serve
