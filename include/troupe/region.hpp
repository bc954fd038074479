#pragma once

#include "troupe/access.hpp"
#include "troupe/allocator.hpp"
#include "troupe/buffer.hpp"
#include "troupe/future.hpp"
#include "troupe/fwd.hpp"
#include "troupe/options.hpp"
#include "troupe/stats.hpp"

#include <cstddef>
#include <memory>
#include <string>

namespace troupe {

/// What an eviction does with contents that have changed since they were loaded or saved.
enum class eviction {
  save,    ///< They go to pinned memory or to disk, and come back with the next access.
  discard, ///< Accesses fail with `contents_lost` until the whole buffer is overwritten.
};

/// Options for `device::make_region`.
struct region_options {
  /// Regions with a lower one are evicted first.
  int priority = 0;
  /// The budget to charge for what is resident. The region keeps it open.
  const troupe::budget* budget = nullptr;
  eviction on_eviction = eviction::save;
};

/// Keeps all of a region in memory. Copyable and thread-safe. The hold ends when the last copy has
/// gone and the launches that were recorded under it have finished.
class residency {
public:
  /// Holds nothing.
  residency() noexcept = default;

  explicit operator bool() const noexcept { return hold_ != nullptr; }

private:
  friend region;

  std::shared_ptr<const void> hold_;
};

/// Buffers that have fixed addresses, and memory only while it is needed or there is room. A
/// command brings in the ones that it declares, and evicts idle ones of any region to make room.
/// Its stream waits meanwhile. A command that could never fit fails with `out_of_memory` or
/// `over_budget`.
///
/// A shared, thread-safe handle, made by `device::make_region`. It may go before its buffers do.
class TROUPE_API region {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  region() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const region&, const region&) = default;

  /// The name that errors and reports use for it.
  [[nodiscard]] std::string name() const;

  /// The current statistics. Never waits.
  [[nodiscard]] region_stats stats() const;

  /// A buffer of zeros, which takes addresses now and memory at its first use. May wait for the
  /// driver.
  ///
  /// While the region is held, or inside a task that has declared all of it, the buffer gets its
  /// memory at once. That may wait for other regions to be saved, and throws `out_of_memory` or
  /// `over_budget` if there is no room.
  [[nodiscard]] buffer allocate(std::size_t bytes) const;

  /// The same for a buffer with those bytes of a file, which is read at the first use and after
  /// each eviction, and never written. The file may be renamed or deleted. Once it has been cut or
  /// rewritten, a buffer that must read it again has `contents_lost`. Throws `invalid_argument` if
  /// it cannot be opened, is no regular file, or is too short.
  [[nodiscard]] buffer load(const std::string& path, range part = {}) const;

  /// Allocates by pointer, for engines that keep raw pointers. It keeps the region open, and what
  /// has not been freed goes with the region's last handle. Only a command that declares the whole
  /// region, or a hold, makes this memory resident.
  [[nodiscard]] troupe::allocator allocator() const;

  /// Gives up the region's memory, once the commands submitted so far have finished with it.
  /// Completes with the bytes that were evicted, which is none while it is held. If a save fails,
  /// so does this, and what was not saved stays resident. Dropping the future changes nothing.
  future<std::size_t> evict() const;

  /// Brings in all that has not been discarded, after any earlier `evict`. It may be evicted again
  /// at any time. Fails as a command would, or with `timed_out`. Dropping the future changes
  /// nothing. Throws `invalid_argument` if `options` names a budget.
  future<void> restore(const wait_options& options = {}) const;

  /// Brings it all in as `restore` does, and keeps it, for `buffer::data`, `stream::record`,
  /// DLPack, and libraries that register memory. It waits for an earlier `evict`, but not for
  /// commands. It counts as a write of every buffer, and so fails with `contents_lost` if any is
  /// lost.
  [[nodiscard]] future<residency> hold(const wait_options& options = {}) const {
    return hold(access_mode::write, options);
  }

  /// A hold that counts as another access. With `read` nothing may be changed through `data()`, and
  /// only what is allocated meanwhile has to be saved afterwards. With `overwrite` the old contents
  /// are not brought in.
  [[nodiscard]] future<residency> hold(access_mode mode, const wait_options& options = {}) const;

private:
  friend detail::handle_access;

  [[nodiscard]] detail::region_handle& state() const;

  std::shared_ptr<detail::region_handle> state_;
};

namespace detail {

/// The buffer of no bytes that stands for all of a region.
TROUPE_API const buffer& whole_of(const region& all);

} // namespace detail

// Each is that access to every buffer and pointer of a region. Its view is empty.

[[nodiscard]] inline typed_access<const std::byte> read(const region& all) {
  return {detail::whole_of(all), access_mode::read, {}};
}

[[nodiscard]] inline typed_access<std::byte> write(const region& all) {
  return {detail::whole_of(all), access_mode::write, {}};
}

[[nodiscard]] inline typed_access<std::byte> overwrite(const region& all) {
  return {detail::whole_of(all), access_mode::overwrite, {}};
}

[[nodiscard]] inline typed_access<std::byte> use(const region& all) {
  return {detail::whole_of(all), access_mode::use, {}};
}

} // namespace troupe
