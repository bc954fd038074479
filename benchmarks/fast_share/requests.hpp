#pragma once

#include "tools/replay/trace.hpp"

#include <cstddef>
#include <vector>

namespace fast_share {

/// Allocates or frees one of a request's tensors, which are numbered in the order of allocation.
struct step {
  std::size_t tensor;
  bool frees;
};

struct request {
  std::vector<std::size_t> sizes; ///< Of its tensors.
  std::vector<step> steps;
};

/// Cuts a server's trace wherever only the weights are live. Those are the blocks that open the
/// trace and outlast its last allocation, and they are left out.
std::vector<request> requests_of(const replay::trace& log);

} // namespace fast_share
