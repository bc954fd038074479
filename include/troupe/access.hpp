#pragma once

#include "troupe/buffer.hpp"

#include <cstddef>
#include <span>

namespace troupe {

/// The elements of a buffer as a task sees them. On a GPU these are device addresses: pass `data()`
/// to a kernel, and do not index them on the host.
template <class T>
using view = std::span<T>;

/// Which of `read`, `write`, `overwrite` and `use` made an access.
enum class access_mode { read, write, overwrite, use };

/// Part of a buffer, counted in elements. It shapes the view; ordering covers the whole buffer.
struct range {
  std::size_t offset = 0;
  std::size_t count = std::dynamic_extent; ///< By default, all that follow.
};

/// Says how a command touches a buffer; troupe derives every wait from these. It borrows the buffer
/// until it has been submitted. Made by `read`, `write`, `overwrite` and `use`, which throw
/// `invalid_argument` for an empty buffer, a range outside it, or a last element that is cut short.
class TROUPE_API access {
public:
  [[nodiscard]] access_mode mode() const noexcept { return mode_; }
  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_bytes_; }

protected:
  access(const buffer& target, access_mode mode, range part, std::size_t element_bytes);

private:
  friend detail::handle_access;

  detail::block* block_;
  access_mode mode_;
  void* data_;
  std::size_t size_bytes_;
};

/// An access that reaches its task as a `view<T>`.
template <class T>
class typed_access : public access {
public:
  typed_access(const buffer& target, access_mode mode, range part)
      : access(target, mode, part, sizeof(T)) {}

  [[nodiscard]] troupe::view<T> view() const noexcept {
    return {static_cast<T*>(data()), size_bytes() / sizeof(T)};
  }
};

/// Waits for the last write, and fails if that failed.
template <class T = std::byte>
[[nodiscard]] typed_access<const T> read(const buffer& source, range part = {}) {
  return {source, access_mode::read, part};
}

/// May read and write. Waits for every earlier access, and fails if the last write failed.
template <class T = std::byte>
[[nodiscard]] typed_access<T> write(buffer& target, range part = {}) {
  return {target, access_mode::write, part};
}

/// Replaces the contents, and so clears an earlier failure. Waits for every earlier access.
/// With a range that leaves part of the buffer as it was, this is a `write`.
template <class T = std::byte>
[[nodiscard]] typed_access<T> overwrite(buffer& target, range part = {}) {
  return {target, access_mode::overwrite, part};
}

/// Keeps the memory alive and waits only for its allocation: for commands that share a buffer in
/// disjoint slices. Later writes wait for a use; later reads and uses do not.
template <class T = std::byte>
[[nodiscard]] typed_access<T> use(const buffer& target, range part = {}) {
  return {target, access_mode::use, part};
}

} // namespace troupe
