#pragma once

#include "examples/decode/engine.hpp"
#include "examples/decode/request.hpp"

namespace decode {

using engine_map = std::map<std::string, engine>;

/// Shows on standard error, if that is a terminal, until all is done.
class progress_bar {
public:
  explicit progress_bar(std::size_t tokens) noexcept;

  void advance(std::size_t tokens);

  /// Prints a line on standard output. The bar comes back with the next `advance`.
  void print_above(const std::string& line) const;

private:
  bool shown_;
  std::size_t total_;
  std::size_t done_ = 0;
};

/// Prints on standard error what was loaded and evicted, who forced that, and the peaks.
void report_paging(const troupe::device& device, const engine_map& engines,
                   const tenant_map& tenants);

} // namespace decode
