#pragma once

#include "tools/serve/request.hpp"

#include <span>

namespace serve {

/// The only version that the model has.
inline constexpr std::string_view model_version = "1";

http_response write_liveness();
/// The protocol's way to say "not ready" is a 4xx.
http_response write_readiness(bool ready, std::optional<std::string_view> model_name = {});
http_response write_server_metadata();
http_response write_model_metadata(std::string_view name, const signature& model);

/// No less than the size of the body that `write_inference` gives.
std::size_t most_bytes(const signature& model, const inference& request, const tensors& outputs);

/// Throws a `refusal` if an output that is wanted as JSON cannot be written so.
http_response write_inference(std::string_view name, const signature& model,
                              const inference& request, const tensors& outputs);

http_response write_numbers(std::span<const std::pair<const char*, std::size_t>> named);
http_response write_refusal(const refusal& why);

} // namespace serve
