#pragma once

#include "actors/device/paging/page_mapper.hpp"
#include "actors/device/paging/room.hpp"
#include "actors/heap/snapshot.hpp"
#include "actors/mover/mover_pool.hpp"
#include "actors/shared/sparse_block.hpp"

#include <list>
#include <map>
#include <optional>
#include <unordered_map>

namespace troupe::detail {

class admission;

/// A device's sparse buffers and their pages. The device actor's.
///
/// A page is charged while it has a committed byte, or a commit or a decommit that has not ended
/// touches it. On a GPU a few others stay mapped as **ready** pages, which count as cache, so that
/// a commit seldom waits for the driver.
class sparse_table {
public:
  sparse_table(device_state& device, page_mapper& mapper, mover_pool& movers,
               admission& accounts) noexcept
      : device_(device), mapper_(mapper), movers_(movers), accounts_(accounts) {}

  /// Throws `error` if there are no addresses.
  void open(std::shared_ptr<sparse_block> block);

  /// What it has yet to be charged for. Nothing if its buffer has been dropped.
  [[nodiscard]] std::optional<std::size_t> missing_bytes(const commit_order& order) const;

  /// The pages of that which are not even ready. `make_ready` maps them.
  [[nodiscard]] std::vector<extent> unmapped_pages(const commit_order& order) const;
  status make_ready(const commit_order& order, std::span<const extent> pages);

  /// Answers the waiter, once its new pages show no other tenant's bytes.
  /// @pre They are ready, and its budget has been charged.
  void commit(waiter& granted, std::uint64_t grant);
  void cleared(const pages_cleared& news);

  void decommit(const sparse_block& block, std::span<const interval> parts,
                std::vector<command_id> after, bool is_dropped = false);
  void finish_decommit(std::uint64_t number);

  [[nodiscard]] bool is_committed(const sparse_block& block, interval part) const;

  /// Of the pages that are charged only until queued work has finished.
  [[nodiscard]] std::size_t returning_bytes() const noexcept { return returning_bytes_; }

  /// Unmaps the ready pages, and returns the bytes.
  std::size_t trim() { return trim_to(0); }

  /// Brings the ready pages within their bound, and maps those that commits are likely to want.
  void tend_ready_pages();

  [[nodiscard]] bool has_transfers() const noexcept { return !commits_.empty(); }
  void describe(std::vector<snapshot::segment>& segments) const;
  void find_loans();

private:
  struct entry;
  using page_list = std::list<std::pair<entry*, std::size_t>>;

  struct page {
    enum state_type : std::uint8_t { ready, live, returning };

    state_type state = ready;
    bool needs_clearing = false;
    std::uint32_t commits = 0; ///< Those that have not ended, here and below.
    std::uint32_t decommits = 0;
    std::uint64_t grant = 0;
    page_list::iterator among_ready{};
  };

  struct entry {
    std::shared_ptr<sparse_block> block;
    extent addresses;
    interval_set committed{};
    std::map<std::size_t, page> pages{};
    std::size_t operations = 0; ///< Its commits and decommits that have not ended.
    bool is_dropped = false;
  };

  struct open_commit {
    entry* of;
    std::shared_ptr<commit_order> order;
    std::vector<std::size_t> pages{};
    std::vector<std::size_t> cleared_pages{};
    std::shared_ptr<future_core> answer{};
    std::shared_ptr<job> on_success{};
  };

  struct open_decommit {
    entry* of;
    std::vector<std::size_t> pages{};
  };

  /// The numbers of the pages that the parts touch, as runs in order.
  [[nodiscard]] std::vector<interval> pages_of(std::span<const interval> parts) const;
  [[nodiscard]] extent memory_of(const entry& of, std::size_t index) const noexcept;
  void add_ready(entry& to, std::size_t index);
  void finish_commit(open_commit& done, std::optional<error> failure);
  void update(entry& of, std::size_t index);
  void end_operation(entry& of);
  void unmap(entry& of, std::size_t index);
  std::size_t trim_to(std::size_t most_pages);

  device_state& device_;
  page_mapper& mapper_;
  mover_pool& movers_;
  admission& accounts_;
  std::unordered_map<const sparse_block*, entry> entries_;
  std::unordered_map<std::uint64_t, open_commit> commits_;
  std::unordered_map<std::uint64_t, open_decommit> decommits_;
  page_list ready_; // Oldest first.
  std::vector<std::pair<const sparse_block*, std::size_t>> likely_next_;
  std::size_t returning_bytes_ = 0;
};

} // namespace troupe::detail
