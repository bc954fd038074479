#include "tests/doubles/sim/range.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {

std::string to_string(range bytes) {
  return fmt::format("{} bytes at {:#x}", bytes.size(), bytes.begin);
}

std::string to_string(access touch) {
  return (touch.mode == access::writes ? "writes " : "reads ") + to_string(touch.bytes);
}

} // namespace troupe::sim
