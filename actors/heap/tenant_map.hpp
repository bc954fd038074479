#pragma once

#include "actors/heap/extent.hpp"

#include <atomic>
#include <cstdint>
#include <map>

namespace troupe::detail {

/// Says whose bytes some memory may hold: nobody's, one budget's, or those of several.
using tenant_id = std::uint64_t;
inline constexpr tenant_id no_tenant = 0;
inline constexpr tenant_id several_tenants = UINT64_MAX;

constexpr tenant_id either(tenant_id one, tenant_id other) noexcept {
  if (one == no_tenant || other == no_tenant || one == other)
    return one | other;
  return several_tenants;
}

/// The tenants that may have written a block since it was allocated. Whoever holds the block's
/// buffer adds to it, and the block's owner reads it after the drop, which orders the two.
class tenant_tag {
public:
  [[nodiscard]] tenant_id get() const noexcept { return id_.load(std::memory_order_relaxed); }
  void set(tenant_id only) noexcept { id_.store(only, std::memory_order_relaxed); }

  /// Makes it this tenant's, unless it is another's.
  [[nodiscard]] bool claim(tenant_id only) noexcept {
    tenant_id seen = no_tenant;
    return id_.compare_exchange_strong(seen, only) || seen == only;
  }

  void add(tenant_id writer) noexcept {
    for (tenant_id seen = get();
         either(seen, writer) != seen && !id_.compare_exchange_weak(seen, either(seen, writer));) {
    }
  }

private:
  std::atomic<tenant_id> id_{no_tenant};
};

/// Whose bytes each address may hold. It is kept apart from the blocks, so that merging them blurs
/// nothing, and memory that no budget touches never comes here. If the host has no memory for a
/// change, every address counts as several tenants' from then on. Single-threaded.
class tenant_map {
public:
  /// The shortest run that covers all of `range` which may hold the bytes of another tenant.
  [[nodiscard]] extent foreign_to(tenant_id own, extent range) const noexcept;

  /// Whose bytes any of `range` may hold.
  [[nodiscard]] tenant_id tenants_in(extent range) const noexcept;

  /// The range holds nobody else's bytes any more.
  void set(extent range, tenant_id only) noexcept { change(range, only, /*replaces=*/true); }

  /// It may hold these too.
  void add(extent range, tenant_id writer) noexcept { change(range, writer, /*replaces=*/false); }

private:
  template <class Fn>
  void for_each_in(extent range, Fn visit) const;

  [[nodiscard]] tenant_id at(std::byte* address) const noexcept;
  void change(extent range, tenant_id given, bool replaces) noexcept;

  std::map<std::byte*, tenant_id> from_; // Each holds up to the next, and differs from the last.
  bool incomplete_ = false;
};

} // namespace troupe::detail
