#pragma once

#include "actors/order/command_id.hpp"
#include "troupe/fwd.hpp"

#include <cstdint>

namespace troupe::detail {

/// What the host's own launches on a stream may still be doing to a block. Each includes those
/// before it. A fence settles a write or a read, but the block stays held until it is dropped.
enum class direct_use : std::uint64_t { holds = 1, reads, writes };

/// The direct uses of one block. Unlike commands they have no number until someone needs one, and
/// fences the stream. Thread-safe, except for `clear`.
class direct_uses {
public:
  [[nodiscard]] bool empty() const noexcept { return levels_.empty(); }

  void declare(timeline& line, direct_use use) { levels_.raise({&line, number_of(line, use)}); }

  void lower(timeline& line, direct_use from, direct_use to) noexcept {
    levels_.lower({&line, number_of(line, from)}, number_of(line, to));
  }

  /// Leaves out those of a stream that has drained and passed its timeline on.
  template <class Fn>
  void for_each(Fn fn) const {
    levels_.for_each([&](stamp level) {
      const auto use = direct_use{level.number % generation_step};
      if (level.number == number_of(*level.line, use))
        fn(*level.line, use);
    });
  }

  void clear() noexcept { levels_.clear(); }

private:
  static constexpr std::uint64_t generation_step = 4;

  /// The use, below the generation of the stream that has the timeline now.
  static std::uint64_t number_of(const timeline& line, direct_use use) noexcept;

  stamp_set levels_;
};

} // namespace troupe::detail
