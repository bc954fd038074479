#pragma once

#include "tools/serve/onnx.hpp"
#include "troupe/config.hpp"

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace serve {

struct options {
  troupe::config runtime;
  // With neither of these, the built-in model is served.
  std::string model_folder;
  std::string model_file;
  std::string name = "nearest"; ///< Of the only model, if there is no folder.
  engine_memory memory = engine_memory::troupe;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;
  std::size_t streams = 1;
  std::map<std::string, std::size_t, std::less<>> max_batch; ///< By model, where it is not 1.
  std::size_t max_overtaking = 100;
  troupe::memory_size tenant_limit = troupe::memory_size::percent(50);
  std::chrono::milliseconds timeout{30000};
  std::chrono::milliseconds exit_timeout{20000};
};

/// Gives nothing once it has printed the help. Throws `std::invalid_argument` for a mistake.
std::optional<options> parse_options(int count, const char* const* arguments);

} // namespace serve
