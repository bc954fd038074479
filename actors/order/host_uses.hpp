#pragma once

#include "actors/order/timeline.hpp"
#include "troupe/fwd.hpp"

#include <cstdint>

namespace troupe::detail {

/// What the host's own launches on a stream may still be doing to a block, as a set of bits. To
/// both read and use is to conflict with everything, as a write does. A fence covers reads and
/// uses, but the block stays held until it is dropped.
enum class host_use : std::uint64_t { holds = 0, reads = 1, uses = 2, writes = reads | uses };

constexpr bool overlap(host_use one, host_use other) noexcept {
  return (static_cast<std::uint64_t>(one) & static_cast<std::uint64_t>(other)) != 0;
}

/// The host uses of one block. Unlike commands they have no number until someone needs one, and
/// fences the stream. Thread-safe, except for `clear`.
class host_uses {
public:
  [[nodiscard]] bool empty() const noexcept { return levels_.empty(); }

  /// Adds to what the stream has declared so far.
  void declare(timeline& timeline, host_use use) {
    const std::uint64_t own = number_of(timeline, use);
    levels_.update(&timeline, [own](std::uint64_t seen) {
      return seen / generation_step == own / generation_step ? seen | own : std::max(seen, own);
    });
  }

  /// Takes `covered` out of the stream's use, unless that is no longer what the caller has `seen`.
  void remove(timeline& timeline, host_use seen, host_use covered) noexcept {
    const std::uint64_t from = number_of(timeline, seen);
    levels_.lower({&timeline, from}, from & ~static_cast<std::uint64_t>(covered));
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

  /// The use, below the generation of the stream that has the timeline now. Never zero.
  static std::uint64_t number_of(const timeline& timeline, host_use use) noexcept {
    return (std::uint64_t{timeline.generation()} + 1) * generation_step +
           static_cast<std::uint64_t>(use);
  }

  vector_clock levels_;
};

} // namespace troupe::detail
