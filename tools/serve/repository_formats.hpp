#pragma once

// The bodies of Triton's extensions for model configuration, statistics and the model repository.

#include "tools/serve/messages.hpp"
#include "tools/serve/model_report.hpp"

#include <span>

namespace serve {

http_response write_model_config(const served_model& loaded);
http_response write_model_statistics(std::span<const model_report> models);
http_response write_index(std::span<const model_report> models);

/// Whether a request for the index wants only the models that are ready.
bool read_index_request(std::string_view body);

/// The `max_batch_size` that a request to load sets, if any. Throws a `refusal` if it brings files.
std::optional<std::size_t> read_load_request(std::string_view body);

} // namespace serve
