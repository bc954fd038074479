#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace troupe::detail {

/// An open file, read and written at offsets. Any thread may call it.
class file {
public:
  /// Takes over the descriptor. Errors call it by `title`.
  file(int descriptor, std::string title) noexcept
      : descriptor_(descriptor), title_(std::move(title)) {}
  file(const file&) = delete;
  file& operator=(const file&) = delete;
  ~file();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] const std::string& title() const noexcept { return title_; }

  // These throw `io_failed`.

  /// Returns false if the file ends first.
  [[nodiscard]] bool read(std::size_t offset, std::span<std::byte> to) const;
  void write(std::size_t offset, std::span<const std::byte> from) const;

  /// Throws for the call that has just set `errno`.
  [[noreturn]] void fail(const char* verb) const;

private:
  int descriptor_;
  std::string title_;
};

} // namespace troupe::detail
