#pragma once

// What the cases ask of a contender. An `Allocator` has:
//
//     stream make_stream();
//     block allocate(const stream&, size_t);  // Or throws `does_not_fit`.
//     void free(const stream&, block&);       // Empties it, and ignores one that is empty.
//
// For the cases that count memory, it gives all back when it is destroyed, and has:
//
//     Allocator(size_t device_bytes);         // Zero for the whole device. May throw `sits_out`.
//     holdings held();                        // For a GPU, where nothing else counts them.
//
// For `cross_stream`, it has:
//
//     void use_on(const stream& own, const stream& other, block&);
//     void finish();                          // Does whatever it has put off.

#include "benchmarks/compare/cuda.hpp"
#include "benchmarks/compare/harness.hpp"

#include <cstdint>
#include <memory>
#include <optional>

namespace contest {

struct holdings {
  std::size_t peak_bytes = 0;
  std::optional<std::uint64_t> memory_calls{};
};

/// As the stand-in sees them, or on a GPU as the allocator says.
template <class Allocator>
holdings held_by(Allocator& asked) {
  if (is_modelled())
    return {priced_usage_so_far().peak_bytes, priced_usage_so_far().memory_calls};
  if constexpr (requires { asked.held(); })
    return asked.held();
  else
    throw sits_out{};
}

/// For an allocator that cannot make a GPU seem smaller.
inline void needs_a_device_of(std::size_t bytes) {
  if (bytes != 0 && !is_modelled())
    throw sits_out{};
}

/// Any allocator, on a fresh device. It is for the cases in which a host allocation for each block
/// does not matter, and lets those be compiled once.
struct any_allocator {
  using block = std::shared_ptr<void>;
  using stream = std::function<block(std::size_t bytes)>;

  static block allocate(const stream& on, std::size_t bytes) { return on(bytes); }
  static void free(const stream&, block& doomed) { doomed.reset(); }

  std::function<stream()> make_stream;
  std::function<holdings()> held;
};

using opener = any_allocator (*)(std::size_t device_bytes);

/// The result must outlive its streams, and they their blocks.
template <class Allocator>
any_allocator open_any(std::size_t device_bytes) {
  struct owned {
    owned(Allocator& source, const typename Allocator::stream& stream, std::size_t bytes)
        : from(source), on(stream), memory(from.allocate(on, bytes)) {}
    ~owned() { from.free(on, memory); }

    Allocator& from;
    const typename Allocator::stream& on;
    typename Allocator::block memory;
  };

  fresh_device(device_bytes);
  const auto shared = std::make_shared<Allocator>(device_bytes);
  const auto make_stream = [&from = *shared]() -> any_allocator::stream {
    return [&from, on = std::make_shared<typename Allocator::stream>(from.make_stream())](
               std::size_t bytes) { return std::make_shared<owned>(from, *on, bytes); };
  };
  return {make_stream, [shared] { return held_by(*shared); }};
}

/// A figure for the memory calls between two moments, if anything counts them.
inline figures memory_calls(const std::string& name, const holdings& before,
                            const holdings& after) {
  if (!before.memory_calls || !after.memory_calls)
    return {};
  return {{name, static_cast<double>(*after.memory_calls - *before.memory_calls)}};
}

} // namespace contest
