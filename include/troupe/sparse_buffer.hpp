#pragma once

#include "troupe/access.hpp"
#include "troupe/buffer.hpp"
#include "troupe/future.hpp"
#include "troupe/fwd.hpp"
#include "troupe/options.hpp"

#include <array>
#include <cstddef>
#include <span>

namespace troupe {

/// Up to eight ranges, written in braces. GCC 12 refuses a `std::initializer_list` inside a
/// `co_await` expression.
struct range_list {
  range_list(range a, range b = none, range c = none, range d = none, range e = none,
             range f = none, range g = none, range h = none) noexcept
      : parts{a, b, c, d, e, f, g, h} {}

  static constexpr range none{0, 0};
  std::array<range, 8> parts;
};

/// A buffer that has memory only behind the ranges that are committed. It is never evicted.
///
/// A task may touch only committed bytes. A copy, fill, upload or download of any others throws
/// `invalid_argument`. Ranges are counted in bytes, and one that lies outside the buffer throws
/// that too. Made by `stream::allocate_sparse`. Any thread may commit and decommit.
class TROUPE_API sparse_buffer : public buffer {
public:
  /// An empty buffer, whose members throw `invalid_argument`.
  sparse_buffer() noexcept = default;

  /// Puts memory behind all of the ranges or none, and waits for it as `stream::async_allocate`
  /// does. Bytes that are committed already stay as they are. New ones hold anything but another
  /// budget's. Throws `invalid_argument` if `options` names a budget.
  [[nodiscard]] future<void> commit(std::span<const range> parts,
                                    const wait_options& options = {}) const;
  [[nodiscard]] future<void> commit(const range_list& list,
                                    const wait_options& options = {}) const {
    return commit(std::span{list.parts}, options);
  }

  /// Later commands must not touch these ranges. A page with no committed byte left goes back once
  /// the commands submitted so far have finished with the buffer. May wait for the driver, never
  /// for queued work.
  void decommit(std::span<const range> parts) const;
  void decommit(const range_list& list) const { decommit(std::span{list.parts}); }

  /// The pages that it is charged for now. Never waits.
  [[nodiscard]] std::size_t committed_bytes() const;

  /// What memory is committed in: 2 MiB on a GPU, and 64 KiB on the CPU.
  [[nodiscard]] std::size_t page_bytes() const;

private:
  friend detail::handle_access;
};

} // namespace troupe
