#include "tools/replay/verifier.hpp"

#include "tools/output/failure.hpp"
#include "tools/replay/retry.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <iterator>
#include <vector>

namespace replay {
namespace {

using namespace tools;

constexpr std::size_t largest_unsampled_bytes = 4096;
constexpr std::size_t sample_bytes = 256;

/// Spreads the bits of two numbers, so that neither neighbours nor shifted copies look alike.
std::uint64_t mix(std::uint64_t seed, std::uint64_t index) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const std::uint64_t bits = (seed * golden_ratio + index) * golden_ratio;
  return (bits ^ bits >> 32) * golden_ratio;
}

/// All of a small block; of a large one both ends, where a neighbour would intrude, and one place
/// between them.
std::vector<troupe::range> samples_of(std::size_t bytes, std::size_t seed) {
  if (bytes <= largest_unsampled_bytes)
    return {{0, bytes}};
  const std::size_t middle = sample_bytes + mix(seed, bytes) % (bytes - 3 * sample_bytes);
  return {{0, sample_bytes}, {middle, sample_bytes}, {bytes - sample_bytes, sample_bytes}};
}

std::vector<std::uint8_t> pattern(troupe::range part, std::size_t seed) {
  std::vector<std::uint8_t> bytes(part.count);
  for (std::size_t i = 0; i < part.count; ++i)
    bytes[i] = static_cast<std::uint8_t>(mix(seed, part.offset + i) >> 56);
  return bytes;
}

std::uintptr_t address_of(const troupe::buffer& block) {
  return reinterpret_cast<std::uintptr_t>(block.data());
}

} // namespace

void address_map::insert(std::uintptr_t start, std::size_t bytes, std::size_t line) {
  // Live ranges are disjoint, so of those that start before this one ends, the last ends latest.
  const auto above = live_.lower_bound(start + bytes);
  if (above != live_.begin()) {
    if (const extent& below = std::prev(above)->second; below.end > start)
      throw failure{exit_code::fault, line,
                    fmt::format("verification failed: the {} bytes at {:#x} overlap the live block "
                                "from line {}",
                                bytes, start, below.line)};
  }
  live_.emplace_hint(above, start, extent{start + bytes, line});
}

std::size_t address_map::remove(std::uintptr_t start) {
  return live_.extract(start).mapped().line;
}

void verifier::write_pattern(const troupe::stream& on, troupe::buffer& block, std::size_t line) {
  if (block.size() == 0)
    return;
  addresses_.insert(address_of(block), block.size(), line);
  for (const troupe::range part : samples_of(block.size(), line))
    retry_when_idle(on.device(),
                    [&] { on.upload(troupe::overwrite(block, part), pattern(part, line)); });
}

void verifier::check(const troupe::stream& on, const troupe::buffer& block, std::size_t line) {
  if (block.size() == 0)
    return;
  const std::size_t seed = addresses_.remove(address_of(block));
  const std::vector<troupe::range> parts = samples_of(block.size(), seed);

  // Queue them all before waiting for any, which makes one round trip of the three.
  std::vector<troupe::future<std::vector<std::uint8_t>>> downloads;
  downloads.reserve(parts.size());
  for (const troupe::range part : parts)
    downloads.push_back(retry_when_idle(
        on.device(), [&] { return on.download(troupe::read<std::uint8_t>(block, part)); }));

  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::vector<std::uint8_t> found = downloads[i].get();
    const std::vector<std::uint8_t> expected = pattern(parts[i], seed);
    if (const auto [is, was] = std::ranges::mismatch(found, expected); was != expected.end())
      throw failure{exit_code::fault, line,
                    fmt::format("verification failed: byte {} of the block from line {} is "
                                "{:#04x}, not {:#04x}",
                                parts[i].offset + static_cast<std::size_t>(is - found.begin()),
                                seed, *is, *was)};
  }
}

} // namespace replay
