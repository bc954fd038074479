#pragma once

// What the device actor is told about regions and sparse buffers.

#include "actors/mail/promise.hpp"
#include "actors/protocol/page_demand.hpp"
#include "actors/protocol/transfer.hpp"
#include "actors/protocol/waiter.hpp"
#include "base/interval_set.hpp"
#include "troupe/stats.hpp"

#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace troupe::detail {

struct region_state;
struct sparse_block;

/// Answered with the block that stands for all of it.
struct open_region {
  std::shared_ptr<region_state> region;
  promise<region_block*> answer;
};

struct add_to_region {
  region_state* region;
  std::size_t bytes;
  file_part contents; ///< Zeros if it has no file.
  bool by_pointer;
  std::uint64_t added_in;
  command_id task; ///< The one that asks, if it has declared the whole region.
  promise<region_block*> answer;
};

/// The work on it has finished. If it stands for the whole region, the pointers go too.
struct drop_from_region {
  std::shared_ptr<region_state> region;
  region_block* block;
  std::uint64_t free_number = 0; ///< Of a pointer, which may have been handed out again since.
};

/// Commands from that generation on do not mean the pointer.
struct pointer_freed {
  std::shared_ptr<region_state> region;
  void* pointer;
  std::uint64_t generation;
  command_id task;               ///< As in `add_to_region`.
  std::vector<command_id> after; ///< The work that may touch it, on other streams than that task's.
};

/// Asks for a demand to be brought in and pinned. The pins are the asker's if the answer is a
/// success, except that a restore gets none. It fails the answer if it is destroyed without one.
struct page_request {
  page_request() = default;
  page_request(const page_request&) = delete;
  page_request& operator=(const page_request&) = delete;

  ~page_request() {
    if (answer && !answer->decided())
      answer->fail(unanswered_error());
  }

  std::shared_ptr<page_demand> demand;
  std::string asker; ///< What errors and reports call it.
  int priority = 0;
  instant deadline = instant::max();
  /// It is an allocation, and fails where it would have to wait for the program.
  bool is_allocation = false;
  const page_demand* pinned_by_asker = nullptr;
  std::shared_ptr<const void> kept; ///< What keeps the demand's blocks, unless a command does.

  std::shared_ptr<future_core> answer;
  std::shared_ptr<job> on_success; ///< As a `waiter`'s. Null for a restore.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

struct page_in {
  std::unique_ptr<page_request> request;
};

/// Its pin may last a little longer.
struct end_hold {
  std::shared_ptr<page_demand> demand;
};

/// A command that was to write those blocks has failed.
struct write_failed {
  std::vector<page_use> uses;
  error why;
  std::weak_ptr<const outcome> result;
};

struct evict_region {
  std::shared_ptr<region_state> region;
  std::vector<command_id> after;
  promise<std::size_t> answer;
};

/// To itself, behind all that the commands before an eviction have sent.
struct eviction_is_due {
  std::uint64_t number;
};

struct list_evictions {
  promise<std::vector<eviction_info>> answer;
};

/// Something that the pager waits for may have happened.
struct paging_changed {
  instant alarm{}; ///< What it was set for, if it is one.
};

/// Commands have been announced, or one that others follow has finished.
struct queues_changed {};

// From the movers.

struct restored {
  std::vector<transfer> transfers;
};

struct saved {
  std::vector<transfer> transfers;
  std::uint64_t claimant;
};

struct pages_cleared {
  std::uint64_t commit;
  std::optional<error> failure;
};

struct mover_stopped {};

// Sparse buffers. A commit is a `waiter`.

/// Gives the block its addresses.
struct open_sparse {
  std::shared_ptr<sparse_block> block;
  promise<void> answer;
};

struct decommit_ranges {
  const sparse_block* block;
  std::vector<interval> parts;
  std::vector<command_id> after;
  promise<void> answer;
};

struct drop_sparse {
  std::shared_ptr<sparse_block> block;
  std::vector<command_id> after;
};

/// To itself, once the commands that a decommit waits for have finished.
struct decommit_is_due {
  std::uint64_t number;
};

struct check_committed {
  const sparse_block* block;
  interval part;
  promise<bool> answer;
};

using pager_message =
    std::variant<open_region, add_to_region, drop_from_region, pointer_freed, page_in, end_hold,
                 write_failed, evict_region, eviction_is_due, list_evictions, paging_changed,
                 queues_changed, restored, saved, pages_cleared, mover_stopped, open_sparse,
                 decommit_ranges, drop_sparse, decommit_is_due, check_committed>;

} // namespace troupe::detail
