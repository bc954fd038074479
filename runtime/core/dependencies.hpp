#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/access.hpp"

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace troupe::detail {

constexpr bool reads(access_mode mode) noexcept {
  return mode == access_mode::read || mode == access_mode::write;
}

constexpr bool writes(access_mode mode) noexcept {
  return mode == access_mode::write || mode == access_mode::overwrite;
}

/// Each notes an access in every history that later accesses to the block's memory look at. The
/// first makes room, so that the second cannot fail. The third is for the host's own launches.
void reserve_access(block& touched, access_mode mode, timeline& timeline);
void note_access_by(block& touched, access_mode mode, const std::shared_ptr<outcome>& result);
void note_host_access(block& touched, access_mode mode, timeline& timeline);

/// Notes commands there too, as ones that a write or a new owner of the memory must come after.
void note_users(block& touched, std::span<const command_id> users);

/// Throws unless work on `stream` can touch the block. A copy can also reach `peer`.
void check_reach(const stream_state& stream, const block& touched,
                 const device_state* peer = nullptr);

/// Gathers what work on one stream must come after, fencing the host uses that it conflicts with.
class dependencies {
public:
  explicit dependencies(const timeline& own) noexcept : own_(own) {}

  void add(command_id earlier);
  void add(block& touched, access_mode mode, bool with_aliases = true);
  void add_replay(graph_pool_state& pool);

  /// Whether all of it comes before the stream's command `launched` has ended, and none has failed,
  /// so that the host may launch behind that one without a command.
  [[nodiscard]] bool met(std::uint64_t launched) const noexcept;

  std::vector<command_id> waits; ///< At most one for each other timeline.
  input_list inputs;

private:
  void add_all(const vector_clock& earlier);
  void add_history(access_history& earlier, access_mode mode);
  void add_placement(block& touched);
  void fence(access_history& earlier, host_use conflicts, host_use covered);

  const timeline& own_;
  std::uint64_t last_own_ = 0;
  bool needs_command_ = false; // To replace a failure, or to ask the pager.
};

/// Whether a write would have to wait for a command.
bool has_unfinished_users(block& touched);

/// Commands that finish after all that has touched the block so far, the host's launches too.
std::vector<command_id> last_uses(block& touched);

/// The same for those launches alone.
std::vector<command_id> last_host_launches(block& touched);

/// Has a drain wait for them, though the release actor does not have their block.
void note_early_return(const std::vector<command_id>& uses) noexcept;

} // namespace troupe::detail
