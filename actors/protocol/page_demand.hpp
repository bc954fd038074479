#pragma once

#include "actors/order/command_id.hpp"
#include "actors/order/outcome.hpp"
#include "troupe/access.hpp"
#include "troupe/detail/future_state.hpp"

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace troupe::detail {

struct region_block;

struct page_use {
  region_block* block;
  access_mode mode;
  /// Of a command's use of a whole region: its `generation` when that was submitted.
  std::uint64_t generation = UINT64_MAX - 1;
};

/// What a command, a hold or a restore needs of one device's regions. It is pinned all at once.
struct page_demand {
  enum kind_type : std::uint8_t {
    work,
    capture, ///< It needs pages behind the addresses, and touches none.
    hold,
    restore,
  };

  explicit page_demand(device_state& device, kind_type kind = work) noexcept
      : device(device), kind(kind) {}

  void add(page_use more) {
    if (count_ == few_.size())
      many_.assign(few_.begin(), few_.end());
    if (count_ < few_.size())
      few_[count_] = more;
    else
      many_.push_back(more);
    ++count_;
  }

  [[nodiscard]] std::span<const page_use> uses() const noexcept {
    return {many_.empty() ? few_.data() : many_.data(), count_};
  }

  // Fixed before the pager sees it.
  device_state& device;
  const kind_type kind;
  command_id command;
  std::size_t other_bytes = 0; ///< Of its ordinary buffers on the device, which cannot go first.
  std::size_t other_budget_bytes = 0; ///< Those that are charged as its first region is.
  std::string name;                   ///< The command's.

  /// It lacked pages when it was announced, so until the pager has seen it no caller may help
  /// itself to the room for them.
  bool blocks_shortcut = false;

  // For the holder of the command's turn, and then for whoever finishes it.
  bool is_pinned = false;
  bool has_reported_failure = false;
  std::shared_ptr<future_core> answer; ///< The pager's, if it had to be asked.
  /// A command pins its devices in the order of their addresses, so two never wait for each other.
  std::shared_ptr<page_demand> on_next_device;

  // The pager's.
  bool was_prefetched = false;
  std::weak_ptr<const outcome> failed_input; ///< Set before an answer of `dependency_failed`.

  // While it is in the pager's inbox.
  page_demand* next = nullptr;
  std::shared_ptr<page_demand> self;

private:
  std::size_t count_ = 0;
  std::array<page_use, 4> few_{};
  std::vector<page_use> many_;
};

} // namespace troupe::detail
