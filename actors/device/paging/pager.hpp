#pragma once

#include "actors/device/paging/page_requests.hpp"

#include <set>

namespace troupe::detail {

/// The part of the device actor that has the regions and the sparse buffers. It makes every
/// decision about them and never waits: movers read, write and copy.
///
/// After each message the actor calls `prepare`, serves its waiters and its other requests, which
/// may call `make_room`, and then calls `serve`. It does all that again while there is news.
class pager {
public:
  pager(device_state& device, memory_source& heaps_source, admission& accounts)
      : device_(device), accounts_(accounts), mapper_(device, heaps_source) {}

  void receive(pager_message&& message);

  /// Returns whether a round has begun, in which all who wait for room must try again.
  bool prepare();

  /// Returns false if it must be called again when a borrowed heap is back.
  bool serve();

  [[nodiscard]] bool has_news() const noexcept { return evictor_.has_news() && has_memory(); }

  // For ordinary requests.

  [[nodiscard]] bool has_memory() const noexcept { return is_in_use_ && !is_closed_; }
  relief make_room(const room_wanted& wanted);
  [[nodiscard]] const evictor& evictions() const noexcept { return evictor_; }

  [[nodiscard]] const use_forecast& forecast() const noexcept { return forecast_; }
  [[nodiscard]] std::size_t evictable_bytes(const budget_state* scope) const noexcept {
    return regions_.evictable_bytes(scope);
  }

  /// Begins a round when the next command with pages has finished.
  void watch_queues() noexcept {
    are_queues_watched_ = true;
    forecast_.follow_all();
  }

  [[nodiscard]] bool are_queues_watched() const noexcept { return are_queues_watched_; }

  /// A request has ended that may have been waiting for room.
  void note_request_ended() noexcept {
    if (evictor_.is_anyone_waiting())
      evictor_.note_news();
  }

  void note_room_freed() noexcept { evictor_.note_news(); }

  /// Begins a round by then.
  void wake_by(instant due) noexcept;

  /// Evicts until the budget, or with none the device, is within a limit that has been lowered.
  void note_lower_limit(std::shared_ptr<budget_state> scope);

  /// Gives back the ready pages, and returns the bytes. For a driver that is short of memory for
  /// something else, it also evicts some of what is idle and clean.
  std::size_t trim(bool driver_is_short);

  sparse_table& sparse() noexcept { return sparse_; }
  bool share_with(int peer) { return mapper_.share_with(peer); }
  void describe(snapshot& taken) const;

  // The end, in this order.

  void device_lost() noexcept { requests_.fail_all(*device_.lost.get()); }
  void begin_shutdown() noexcept;

  /// Returns false until the movers have stopped, and each message from them calls for another try.
  bool stop();

  /// Gives back everything, but for what the device's loans take over.
  void close();

private:
  struct over_limit {
    std::shared_ptr<budget_state> scope;
    std::uint64_t number;
  };

  void handle(open_region wanted);
  void handle(add_to_region wanted);
  void handle(const drop_from_region& dropped) { regions_.drop(dropped); }
  void handle(pointer_freed news) { regions_.free(std::move(news)); }
  void handle(page_in wanted);
  void handle(const end_hold& ended) { requests_.end_hold(*ended.demand); }
  void handle(const write_failed& news) { regions_.note_failure(news); }
  void handle(evict_region wanted);
  void handle(eviction_is_due due) { requests_.begin_eviction(due.number); }
  void handle(list_evictions wanted) { wanted.answer.succeed(evictor_.history()); }
  void handle(paging_changed news);
  void handle(queues_changed) noexcept;
  void handle(restored news);
  void handle(saved news) { evictor_.saved(news); }
  void handle(const pages_cleared& news) { sparse_.cleared(news); }
  void handle(mover_stopped) { --*stopping_movers_; }
  void handle(open_sparse wanted);
  void handle(decommit_ranges wanted);
  void handle(drop_sparse dropped);
  void handle(decommit_is_due due);
  void handle(check_committed wanted);

  void enforce_limits();

  device_state& device_;
  admission& accounts_;
  page_mapper mapper_;
  mover_pool movers_{device_};
  region_table regions_{device_, mapper_, movers_, accounts_};
  sparse_table sparse_{device_, mapper_, movers_, accounts_};
  use_forecast forecast_{device_, regions_};
  evictor evictor_{device_, regions_, forecast_};
  page_requests requests_{device_, accounts_, mapper_, regions_, sparse_, forecast_, evictor_};
  std::vector<over_limit> over_limit_;
  std::set<instant> alarms_;
  bool is_in_use_ = false;
  bool is_closed_ = false;
  bool are_queues_watched_ = false;
  std::optional<std::size_t> stopping_movers_;
};

} // namespace troupe::detail
