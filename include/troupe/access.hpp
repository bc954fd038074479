#pragma once

#include "troupe/buffer.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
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

/// Says how a command touches a buffer; troupe derives every wait from these. It does not keep the
/// buffer, and a call that is given one after the drop throws `invalid_argument`. Made by `read`,
/// `write`, `overwrite` and `use`, which throw that for an empty buffer, a range outside it, or a
/// last element that is cut short.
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
  std::shared_ptr<const void> record_;              // Keeps `block_` readable, unless a heap does.
  const detail::lifetime_count* runtime_ = nullptr; // Says whether that heap is still there.
  std::uint32_t runtimes_ended_ = 0;
  std::uint32_t drops_ = 0;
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

/// Waits for the last write and for earlier uses, and fails if that write failed.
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

/// May read and write, for commands that share a buffer in disjoint slices. Uses do not wait for
/// each other, but they and reads and writes do. It neither gets a failure nor passes one on.
template <class T = std::byte>
[[nodiscard]] typed_access<T> use(const buffer& target, range part = {}) {
  return {target, access_mode::use, part};
}

} // namespace troupe
