#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/detail/output_file.hpp"

#include <nlohmann/json.hpp>
#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <cstdint>

namespace troupe::detail {

/// The device's main memory up to `position`, as RMM's logging adaptor would have written it.
void write_rmm_log(output_file& to, const device_state& device, const recorder& recording,
                   std::size_t position);

/// Everything up to `position`, in the JSON trace format that Perfetto opens.
void write_chrome_trace(output_file& to, const recorder& recording, std::size_t position);

/// As PyTorch's `_dump_snapshot` would have, with the history if the recorder has all of it, and
/// otherwise with the latest evictions.
void write_torch_snapshot(output_file& to, const device_state& device, const snapshot& heaps);

// What the writers share.

/// In quotes. Bytes that are not UTF-8 become the replacement character.
inline std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

inline bool is_main_memory_of(const device_state& device, const block_owner* heap) noexcept {
  return &heap->device == &device && heap->kind == memory_kind::main;
}

/// Stands for a stream's handle, which the CPU does not have. A stream that follows a closed one
/// takes over its heaps, and so its number. Zero is for graph pools.
inline std::size_t stream_number(const stream_state* stream) noexcept {
  return stream != nullptr ? stream->index + 1 : 0;
}

inline std::size_t stream_number(const block_owner* heap) noexcept {
  return stream_number(heap->timeline != nullptr ? heap->timeline->stream : nullptr);
}

inline std::uintptr_t number_of(const std::byte* address) noexcept {
  return reinterpret_cast<std::uintptr_t>(address);
}

} // namespace troupe::detail
