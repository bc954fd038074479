#pragma once

#include <cstddef>

namespace replay {

/// The most that a log may hold. These bound the reader's time and memory on any input.
struct limits {
  std::size_t file_bytes = std::size_t{4} << 30;
  std::size_t lines = 50'000'000;
  std::size_t live_blocks = 10'000'000;
  std::size_t streams = 1'000; ///< Each becomes a thread, and a device allows 1,024.
};

} // namespace replay
