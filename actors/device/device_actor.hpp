#pragma once

#include "actors/device/admission.hpp"
#include "actors/device/heap_set.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/device/stream_table.hpp"
#include "actors/device/wrap_table.hpp"
#include "actors/shared/runtime_state.hpp"

#include <deque>
#include <map>
#include <variant>
#include <vector>

namespace troupe::detail {

/// Owns a device's memory and its list of streams. It never blocks on another actor or on queued
/// work: a request that needs a borrowed heap, the reaper or a mover is set aside until a message
/// comes.
class device_actor final : public receiver<device_message> {
public:
  device_actor(device_state& device, stream_starter start_stream);

  void start() override { device_.activate(); }
  void receive(device_message&& message) override;
  void died(const std::string& cause) override;

private:
  /// A trim whose segments the reaper has yet to free.
  struct finish_trim {
    std::size_t bytes;
    bool with_pinned;
    promise<std::size_t> answer;
  };

  using request = std::variant<allocate_block, trim_heaps, finish_trim, free_pointer, flush,
                               take_snapshot, wrap_range, change_limit, change_budget,
                               open_graph_pool, close_graph_pool, close_memory>;

  /// The request is done with, unless it must wait.
  using verdict = std::optional<heap_set::delay>;

  void handle(request needs_heaps);
  void handle(wait_for_memory wanted);
  void handle(withdraw cancelled);
  void handle(memory_freed news);
  void handle(alarm rang);
  void handle(turn_is_due due) { admission_for(due.kind).next_turn(); }
  static void handle(fence_is_due due) { due.stream->pay_due_fence(); }
  void handle(budget_made made);
  void handle(budget_refunded news);
  void handle(const budget_changed& news) { main_admission_.budget_changed(*news.budget); }
  void handle(grant_dropped news) { admission_for(news.kind).grant_dropped(news.number); }
  void handle(catch_up done) { admission_for(done.kind).caught_up(done.number); }
  void handle(watch_pressure wanted) { main_admission_.add(std::move(wanted)); }
  void handle(watch_health wanted);
  void handle(device_faulted);
  void handle(heap_returned) {}
  void handle(segments_freed done);
  void handle(unwrap_range dropped) { wraps_.remove(dropped.memory); }
  void handle(share_memory wanted);
  void handle(open_stream wanted);
  void handle(look_up_stream wanted);
  void handle(pause_adopted wanted);
  void handle(resume_adopted);
  void handle(stream_closed done);
  void handle(close_streams closing);
  void handle(pager_message message);

  void answer_health_watchers();
  void serve_deferred();
  void retry(std::vector<request>& waiting);
  verdict serve(allocate_block& wanted);
  verdict serve(trim_heaps& wanted);
  verdict serve(finish_trim& trimmed);
  verdict serve(free_pointer& freed);
  verdict serve(flush& wanted);
  verdict serve(take_snapshot& wanted);
  verdict serve(wrap_range& wanted);
  verdict serve(change_limit& wanted) { return main_admission_.serve(wanted); }
  verdict serve(change_budget& wanted) { return main_admission_.serve(wanted); }
  verdict serve(open_graph_pool& wanted);
  verdict serve(close_graph_pool& closed);
  verdict serve(close_memory& closing);

  heap_set& heaps_of(memory_kind kind) noexcept {
    return kind == memory_kind::pinned ? pinned_ : main_;
  }
  admission& admission_for(memory_kind kind) noexcept {
    return kind == memory_kind::pinned ? pinned_admission_ : main_admission_;
  }
  [[nodiscard]] bool reaper_is_freeing() noexcept;

  device_state& device_;
  heap_set main_;
  heap_set pinned_;
  admission main_admission_{device_, main_, &pager_};
  pager pager_{device_, main_.source(), main_admission_};
  admission pinned_admission_{device_, pinned_};
  stream_table streams_;
  wrap_table wraps_;
  bool closing_ = false;
  std::map<std::uint64_t, promise<error>> health_watchers_;
  std::deque<request> deferred_; // Not empty only while a borrower is awaited.
  std::vector<request> after_reaper_;
  std::vector<request> after_pager_; // Its next round, or the end of its movers.
};

} // namespace troupe::detail
