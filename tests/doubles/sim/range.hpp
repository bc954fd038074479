#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

namespace troupe::sim {

using address = std::uintptr_t;

inline constexpr std::size_t page_bytes = std::size_t{2} << 20U;

/// Device addresses lie above all that a process can map, so a host that follows one crashes.
inline constexpr address first_device_address = address{1} << 52U;

constexpr bool on_device(address at) {
  return at >= first_device_address;
}

inline address address_of(const void* pointer) {
  return std::bit_cast<address>(pointer);
}

inline void* pointer_to(address at) {
  return std::bit_cast<void*>(at);
}

/// The addresses from `begin` up to, but not including, `end`.
struct range {
  address begin = 0;
  address end = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin == end; }
  [[nodiscard]] bool overlaps(range other) const { return begin < other.end && other.begin < end; }

  friend bool operator==(range, range) = default;
};

inline range bytes_at(address begin, std::size_t bytes) {
  return {begin, begin + bytes};
}

/// "256 bytes at 0x10000000000000".
std::string to_string(range bytes);

/// Memory that a piece of queued work touches.
struct access {
  enum mode_type { reads, writes };

  mode_type mode = reads;
  range bytes;
};

/// "reads 256 bytes at 0x10000000000000".
std::string to_string(access touch);

} // namespace troupe::sim
