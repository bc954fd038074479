#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace troupe::model::paging {

/// An unlinked file to load buffers from. Each byte follows from its offset, and is below 64.
class source_file {
public:
  explicit source_file(std::size_t bytes);

  [[nodiscard]] std::string path() const;

  static std::uint8_t byte_at(std::size_t offset) {
    return static_cast<std::uint8_t>((offset + 1) * (offset + 7) * 0x9E3779B97F4A7C15U >> 58U);
  }

private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

} // namespace troupe::model::paging
