#pragma once

#include "tools/serve/request.hpp"
#include "tools/serve/served_model.hpp"

#include <nlohmann/json_fwd.hpp>

#include <span>

namespace serve {

http_response write_json(const nlohmann::json& body, status code = status::ok);

http_response write_liveness();
/// The protocol's way to say "not ready" is a 4xx.
http_response write_readiness(bool ready, std::optional<std::string_view> model_name = {});
http_response write_server_metadata();
http_response write_model_metadata(const served_model& loaded,
                                   std::span<const std::uint64_t> versions);

/// No less than the size of the body that `write_inference` gives.
std::size_t most_bytes(const signature& model, const inference& request, const tensors& outputs);

/// Throws a `refusal` if an output that is wanted as JSON cannot be written so.
http_response write_inference(const model_id& id, const signature& model, const inference& request,
                              const tensors& outputs);

http_response write_numbers(std::span<const std::pair<const char*, std::size_t>> named);
http_response write_refusal(const refusal& why);

} // namespace serve
