#pragma once

#include "tools/serve/refusal.hpp"

#include <http_parser.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace serve {

/// Follows one connection's bytes as they arrive, and judges its requests by their form and size.
/// All validators belong to one thread, since they share the count of bodies that are arriving.
class http_validator {
public:
  http_validator() { http_parser_init(&parser_, HTTP_REQUEST); }
  http_validator(const http_validator&) = delete;
  http_validator& operator=(const http_validator&) = delete;
  ~http_validator();

  struct verdict {
    std::string reply;      ///< Bytes to send now: a whole refusal, or "100 Continue".
    bool refused = false;   ///< Then the connection is of no more use.
    bool close_now = false; ///< It holds too much to stay open while its client reads the refusal.
  };

  verdict inspect(std::string_view arrived);

  /// How many requests all validators have refused.
  static const std::map<status, std::size_t>& refusals() { return all_refusals; }

private:
  static const http_parser_settings& callbacks();
  int count_header(std::size_t bytes);
  int count_body(std::size_t bytes);
  int check_body_size(std::uint64_t bytes);
  void forget_request();

  static inline std::size_t all_body_bytes = 0;
  static inline std::size_t all_refused_bytes = 0;
  static inline std::map<status, std::size_t> all_refusals;

  http_parser parser_{};
  std::size_t header_bytes_ = 0;
  std::size_t body_bytes_ = 0;
  std::size_t refused_bytes_ = 0; ///< RESTinio keeps a refused body until its connection closes.
  std::string field_;             ///< The header in progress, as "name:value" in lower case.
  bool in_value_ = false;
  bool expects_continue_ = false;
  bool owes_continue_ = false;
  std::optional<refusal> refusal_;
};

} // namespace serve
