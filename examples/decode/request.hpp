#pragma once

#include "examples/decode/model.hpp"

#include <chrono>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace decode {

using model_map = std::map<std::string, model>;
using tenant_map = std::map<std::string, troupe::budget>;

struct request {
  [[nodiscard]] std::size_t answered() const noexcept { return tokens.size() - prompt_tokens; }

  std::size_t line = 0;
  std::string model;
  std::string tenant;
  std::vector<token> tokens; ///< The prompt and the answer so far.
  std::size_t prompt_tokens = 0;
  std::size_t max_tokens = 0;

  // These two stand for a client that hangs up.
  std::optional<std::size_t> cancel_after;
  std::optional<std::chrono::milliseconds> timeout;

  std::stop_source stop;
  std::size_t preemptions = 0;
};

/// Reads one JSON object from each line. Throws for the first that is wrong, and names the line.
std::vector<request> read_requests(const std::string& path, const model_map& models,
                                   const tenant_map& tenants);

/// A request's line of output.
std::string format_answer(const request& asked, const std::string& status,
                          const std::string& error);

} // namespace decode
