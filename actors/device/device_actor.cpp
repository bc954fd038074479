#include "actors/device/device_actor.hpp"

#include "actors/shared/drop.hpp"

namespace troupe::detail {

device_actor::device_actor(device_state& device, stream_starter start_stream)
    : device_(device), main_(device, memory_kind::main), pinned_(device, memory_kind::pinned),
      streams_(device, main_, std::move(start_stream)) {
  device.pinned_heap = &pinned_.add_heap(reuse_rule::once_finished, nullptr);
}

void device_actor::receive(device_message&& message) {
  std::visit([this](auto& each) { this->handle(std::move(each)); }, message);
  serve_deferred();
}

void device_actor::died(const std::string& cause) {
  device_.lose_with_actor(cause);
  handle(device_faulted{});
  device_.actor.send(heap_returned{}); // To go on with the deferred requests, under supervision.
}

void device_actor::handle(request needs_heaps) {
  nofail([&] { deferred_.push_back(std::move(needs_heaps)); });
}

void device_actor::handle(wait_for_memory wanted) {
  admission_for(wanted.kind).add(std::move(wanted.request));
}

void device_actor::handle(withdraw cancelled) {
  admission_for(cancelled.kind).withdraw(cancelled.number);
  health_watchers_.erase(cancelled.number);
}

void device_actor::handle(memory_freed news) {
  admission_for(news.kind).memory_changed();
}

void device_actor::handle(alarm rang) {
  admission_for(rang.kind).alarm_rang(rang.set_for);
}

void device_actor::handle(budget_made made) {
  main_admission_.errors().add_budget(std::move(made.budget));
}

void device_actor::handle(budget_refunded news) {
  main_admission_.refunded(news.budget);
}

void device_actor::handle(watch_health wanted) {
  health_watchers_.emplace(wanted.number, std::move(wanted.answer));
  answer_health_watchers();
}

void device_actor::handle(device_faulted) {
  main_admission_.close(*device_.lost.get());
  pinned_admission_.close(*device_.lost.get());
  pager_.device_lost();
  retry(after_pager_);
  answer_health_watchers();
}

void device_actor::handle(segments_freed done) {
  heaps_of(done.kind).source().freed(done.bytes);
  admission_for(done.kind).segments_were_freed();
  retry(after_reaper_);
}

void device_actor::handle(pager_message message) {
  pager_.receive(std::move(message));
  if (!pager_.has_memory())
    retry(after_pager_);
}

void device_actor::retry(std::vector<request>& waiting) {
  for (request& each : waiting)
    nofail([&] { deferred_.push_back(std::move(each)); });
  waiting.clear();
}

void device_actor::handle(share_memory wanted) {
  if (!device_.memory_closed.is_set())
    wanted.answer.succeed(main_.source().share_with(wanted.peer) && pager_.share_with(wanted.peer));
}

void device_actor::handle(open_stream wanted) {
  try {
    wanted.answer.succeed(&streams_.open(wanted.priority, wanted.name));
  } catch (const error& why) {
    wanted.answer.fail(why);
  }
}

void device_actor::handle(look_up_stream wanted) {
  try {
    wanted.answer.succeed(
        wanted.how == look_up_stream::find
            ? streams_.find(wanted.native)
            : &streams_.adopt(wanted.native, wanted.how == look_up_stream::adopt_transient));
  } catch (const error& why) {
    wanted.answer.fail(why);
  }
}

void device_actor::handle(pause_adopted wanted) {
  try {
    wanted.answer.succeed(streams_.pause_adopted());
  } catch (const error& why) {
    device_.reaper.send(capture_ended{});
    wanted.answer.fail(why);
  } catch (...) {
    device_.reaper.send(capture_ended{});
    throw;
  }
}

void device_actor::handle(resume_adopted) {
  streams_.resume_adopted();
}

void device_actor::handle(stream_closed done) {
  streams_.closed(*done.stream);
}

void device_actor::handle(close_streams closing) {
  closing_ = true;
  const error why = nofail(shut_down_error);
  main_admission_.close(why);
  pinned_admission_.close(why);
  pager_.begin_shutdown();
  answer_health_watchers();
  streams_.close_all(std::move(closing.answer));
}

void device_actor::answer_health_watchers() {
  const error* why = device_.lost.get();
  if (why != nullptr)
    for (auto& [number, answer] : health_watchers_)
      answer.succeed(*why);
  if (why != nullptr || closing_)
    health_watchers_.clear();
}

// The waiters go first each time, since what the last step did may have made room for them.
void device_actor::serve_deferred() {
  while (!device_.memory_closed.is_set()) {
    if (pager_.prepare()) {
      main_admission_.paging_changed();
      retry(after_pager_);
    }
    if (!main_admission_.serve_waiters() || !pinned_admission_.serve_waiters())
      return;
    if (deferred_.empty()) {
      if (!pager_.serve() || (!main_admission_.is_settled() && !main_admission_.serve_waiters()))
        return;
      if (pager_.has_news())
        continue;
      main_admission_.give_back_unless_caching();
      pinned_admission_.give_back_unless_caching();
      main_admission_.lend();
      return pinned_admission_.lend();
    }
    request head = std::move(deferred_.front());
    deferred_.pop_front();
    const verdict wait = std::visit([this](auto& each) { return serve(each); }, head);
    if (wait == heap_set::delay::borrower)
      return deferred_.push_front(std::move(head));
    if (wait)
      (wait == heap_set::delay::reaper ? after_reaper_ : after_pager_).push_back(std::move(head));
  }
  for (const request& late : deferred_)
    if (const auto* freed = std::get_if<free_pointer>(&late))
      device_.loans.take_back_pointer(freed->pointer);
  deferred_.clear(); // Their promises answer `shut_down`.
}

device_actor::verdict device_actor::serve(allocate_block& wanted) {
  return admission_for(wanted.heap->kind).serve(wanted);
}

device_actor::verdict device_actor::serve(trim_heaps& wanted) {
  const auto heaps = main_.recall_spare(wanted.only != nullptr ? &wanted.only->timeline : nullptr);
  const auto pinned_heaps = wanted.only != nullptr ? std::vector<heap*>{} : pinned_.recall_all();
  if (!heaps || !pinned_heaps)
    return heap_set::delay::borrower;

  std::size_t bytes = main_.trim(*heaps) + pinned_.trim(*pinned_heaps);
  if (wanted.only == nullptr)
    bytes += pager_.trim(/*driver_is_short=*/bytes == 0 && device_.retry_trims.get() != 0);
  deferred_.emplace_front(finish_trim{bytes, wanted.only == nullptr, std::move(wanted.answer)});
  return {};
}

device_actor::verdict device_actor::serve(finish_trim& trimmed) {
  if (trimmed.bytes != 0 &&
      (trimmed.with_pinned ? reaper_is_freeing() : main_.source().leaving_bytes() != 0))
    return heap_set::delay::reaper;
  trimmed.answer.succeed(trimmed.bytes);
  return {};
}

device_actor::verdict device_actor::serve(free_pointer& freed) {
  shared_heap& shared = *freed.heap;
  if (main_.recall(shared) == nullptr)
    return heap_set::delay::borrower;
  drop_claimed(shared.claim(freed.pointer), freed);
  return {};
}

device_actor::verdict device_actor::serve(flush& wanted) {
  wanted.answer.succeed();
  return {};
}

device_actor::verdict device_actor::serve(take_snapshot& wanted) {
  const auto heaps = main_.recall_all();
  if (!heaps)
    return heap_set::delay::borrower;
  snapshot taken{main_.describe(*heaps)};
  pager_.describe(taken);
  if (const auto& recorder = device_.runtime.recorder)
    taken.recorded = recorder->position();
  wanted.answer.succeed(std::move(taken));
  return {};
}

device_actor::verdict device_actor::serve(wrap_range& wanted) {
  const auto heaps = wanted.on_this_device ? main_.recall_all() : std::vector<heap*>{};
  const heap* pinned = pinned_.recall(*device_.pinned_heap);
  if (!heaps || pinned == nullptr)
    return heap_set::delay::borrower;
  aliases found;
  pinned->find_buffers(wanted.memory, found.buffers);
  for (const heap* each : *heaps)
    each->find_buffers(wanted.memory, found.buffers);
  if (wanted.on_this_device)
    wraps_.add(wanted.memory, found);
  wanted.answer.succeed(std::move(found));
  return {};
}

device_actor::verdict device_actor::serve(open_graph_pool& wanted) {
  graph_pool_state* opened = main_.open_graph_pool();
  if (opened == nullptr)
    return heap_set::delay::borrower;
  wanted.answer.succeed(opened);
  return {};
}

device_actor::verdict device_actor::serve(close_graph_pool& closed) {
  shared_heap& shared = shared_heap::of(closed.pool->whole);
  if (main_.recall(shared) == nullptr)
    return heap_set::delay::borrower;
  shared.set_aside(false);
  main_.publish();
  main_admission_.memory_changed();
  return {};
}

device_actor::verdict device_actor::serve(close_memory& closing) {
  if (!pager_.stop())
    return heap_set::delay::pager;
  if (reaper_is_freeing())
    return heap_set::delay::reaper;
  if (!main_.recall_all() || !pinned_.recall_all())
    return heap_set::delay::borrower;

  device_.memory_closed.set();
  device_.loans.count_loans();
  pager_.close();
  device_.runtime.add_orphans(main_.close() + pinned_.close());
  device_.loans.close();

  // Events end with the process, and a program may have reset the device on its way out.
  if (!device_.runtime.process_is_exiting.is_set()) {
    device_.streams.for_each([this](stream_state& stream) {
      for (native_event event : stream.timeline.events.take_events())
        device_.gave_back(device_.driver->events()->destroy_event(event), "an event");
    });
  }
  closing.answer.succeed();
  return {};
}

bool device_actor::reaper_is_freeing() noexcept {
  return main_.source().leaving_bytes() + pinned_.source().leaving_bytes() != 0;
}

} // namespace troupe::detail
