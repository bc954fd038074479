#pragma once

#include "tools/serve/onnx.hpp"
#include "troupe/config.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace serve {

struct options {
  troupe::config runtime;
  std::string model_file; ///< Empty for the built-in model.
  std::string name = "nearest";
  engine_memory memory = engine_memory::troupe;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;
  std::size_t streams = 1;
  std::size_t max_batch = 1;
  troupe::memory_size tenant_limit = troupe::memory_size::percent(50);
  std::chrono::milliseconds timeout{30000};
  std::chrono::milliseconds exit_timeout{20000};
};

/// Gives nothing once it has printed the help. Throws `std::invalid_argument` for a mistake.
std::optional<options> parse_options(int count, const char* const* arguments);

} // namespace serve
