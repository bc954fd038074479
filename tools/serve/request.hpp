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

/// Just its `timeout_us`, for when the model's signature is not known yet.
std::uint64_t read_timeout(const http_request& request);

inline std::string_view tenant_of(const http_request& request) {
  return request.header("X-Tenant").value_or("default");
}

} // namespace serve
