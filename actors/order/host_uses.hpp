#pragma once

#include "actors/order/timeline.hpp"
#include "troupe/fwd.hpp"

#include <cstdint>

namespace troupe::detail {

/// What the host's own launches on a stream may still be doing to a block. Each includes those
/// before it. A fence covers a write or a read, but the block stays held until it is dropped.
enum class host_use : std::uint64_t { holds = 1, reads, writes };

/// The host uses of one block. Unlike commands they have no number until someone needs one, and
/// fences the stream. Thread-safe, except for `clear`.
class host_uses {
public:
  [[nodiscard]] bool empty() const noexcept { return levels_.empty(); }

  void declare(timeline& timeline, host_use use) {
    levels_.raise({&timeline, number_of(timeline, use)});
  }

  void lower(timeline& timeline, host_use from, host_use to) noexcept {
    levels_.lower({&timeline, number_of(timeline, from)}, number_of(timeline, to));
  }

  /// @pre The stream has been declared.
  void forget(timeline& timeline) noexcept {
    levels_.lower({&timeline, levels_.number_on(&timeline)}, 0);
  }

  /// Leaves out those of a stream that has drained and passed its timeline on.
  template <class Fn>
  void for_each(Fn fn) const {
    levels_.for_each([&](command_id level) {
      const auto use = host_use{level.number % generation_step};
      if (level.number == number_of(*level.timeline, use))
        fn(*level.timeline, use);
    });
  }

  void clear() noexcept { levels_.clear(); }

private:
  static constexpr std::uint64_t generation_step = 4;

  /// The use, below the generation of the stream that has the timeline now.
  static std::uint64_t number_of(const timeline& timeline, host_use use) noexcept {
    return timeline.generation() * generation_step + static_cast<std::uint64_t>(use);
  }

  vector_clock levels_;
};

} // namespace troupe::detail
