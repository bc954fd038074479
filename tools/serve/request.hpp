#pragma once

#include "tools/serve/messages.hpp"
#include "tools/serve/model.hpp"

#include <cstdint>

namespace serve {

struct wanted_output {
  std::size_t index = 0; ///< In the signature.
  bool binary = false;
};

/// An inference request that fits the model's signature.
struct inference {
  std::optional<std::string> id;
  tensors inputs;
  std::vector<wanted_output> outputs;
  std::uint64_t timeout_us = 0; ///< Zero if there is none.
};

/// Reads the Open Inference Protocol's JSON, with Triton's binary tensors and its `timeout`.
/// Throws a `refusal` that names what is wrong.
inference read_inference(const http_request& request, const signature& model);

} // namespace serve
