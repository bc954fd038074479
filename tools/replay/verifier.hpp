#pragma once

#include "troupe/buffer.hpp"
#include "troupe/stream.hpp"

#include <cstddef>
#include <cstdint>
#include <map>

namespace replay {

/// The addresses of the live blocks, each with the line that allocated it.
class address_map {
public:
  /// Throws `failure` if the range overlaps one that is live. @pre `bytes > 0`
  void insert(std::uintptr_t start, std::size_t bytes, std::size_t line);

  /// Forgets the range and returns its line. @pre It was inserted.
  std::size_t remove(std::uintptr_t start);

private:
  struct extent {
    std::uintptr_t end;
    std::size_t line;
  };

  std::map<std::uintptr_t, extent> live_;
};

/// Checks that blocks keep their contents and never share memory. It reaches memory only through
/// commands, so it works on any device. Both members throw `failure` when they find a fault.
class verifier {
public:
  /// Queues a pattern that is unique to `line` into a new block.
  void write_pattern(const troupe::stream& on, troupe::buffer& block, std::size_t line);

  /// Waits for the pattern written to a block that is about to be dropped, and compares it.
  void check(const troupe::stream& on, const troupe::buffer& block, std::size_t line);

private:
  address_map addresses_;
};

} // namespace replay
