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
inline constexpr std::size_t rank = 16;
inline constexpr std::size_t name_bytes = 64;

// Inference requests that have arrived and have no answer yet, and their bodies.
inline constexpr std::size_t tenants = 64;
inline constexpr std::size_t tenant_requests = 128;
inline constexpr std::size_t tenant_bytes = 64 * mib;
inline constexpr std::size_t requests = 512;
inline constexpr std::size_t request_bytes = 256 * mib;

// Tenants that /metrics tells apart.
inline constexpr std::size_t tenant_labels = 100;

// Connections. The second bound stays under the usual limit of 1,024 open files.
inline constexpr std::size_t served_connections = 900;
inline constexpr std::size_t open_connections = 1000;
inline constexpr std::size_t arriving_bytes = 256 * mib;
inline constexpr std::chrono::seconds transfer_time{60};

} // namespace serve::limits
