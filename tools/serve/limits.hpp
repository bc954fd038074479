#pragma once

#include <chrono>
#include <cstddef>

/// What the server takes on, apart from device memory. docs/serve.md says what happens past each.
namespace serve::limits {

inline constexpr std::size_t mib = std::size_t{1} << 20;

// One request.
inline constexpr std::size_t header_bytes = 16384;
inline constexpr std::size_t body_bytes = 16 * mib;
inline constexpr std::size_t json_depth = 32;
inline constexpr std::size_t json_outline_bytes = mib / 4;
inline constexpr std::size_t rank = 16;
inline constexpr std::size_t name_bytes = 64;

// Inference requests that have arrived and have no answer yet, and their bodies or their inputs.
inline constexpr std::size_t tenants = 64;
inline constexpr std::size_t tenant_requests = 128;
inline constexpr std::size_t tenant_bytes = 64 * mib;
inline constexpr std::size_t requests = 512;
inline constexpr std::size_t request_bytes = 256 * mib;

// Answers, from when the model gives them until they have been written. One answer may be over the
// tenant's bound if it is the tenant's only one.
inline constexpr std::size_t tenant_answer_bytes = 128 * mib;
inline constexpr std::size_t answer_bytes = 256 * mib;

// Models. One that has failed is not tried again at once, unless its files change.
inline constexpr std::size_t batch_rows = 65536;
inline constexpr std::chrono::seconds load_retry_time{30};

// Tenants that /metrics tells apart.
inline constexpr std::size_t tenant_labels = 100;

// Connections. The last tenth of them is for monitoring.
inline constexpr std::size_t open_connections = 1000;
inline constexpr std::size_t other_descriptors = 24;
inline constexpr std::size_t arriving_bytes = 256 * mib;
inline constexpr std::size_t refused_bytes = 64 * mib;
inline constexpr std::chrono::seconds transfer_time{60};

// How long the engine has to stop, once --exit-timeout has passed.
inline constexpr std::chrono::seconds wind_down_time{4};

} // namespace serve::limits
