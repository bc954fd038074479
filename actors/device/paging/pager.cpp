#include "actors/device/paging/pager.hpp"

#include "actors/device/admission.hpp"
#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {
namespace {

/// What is evicted when the driver has no memory for a library's handle, a stream or a graph.
constexpr std::size_t bytes_for_driver = std::size_t{256} << 20;

template <class Message>
constexpr bool is_from_mover =
    std::is_same_v<Message, restored> || std::is_same_v<Message, saved> ||
    std::is_same_v<Message, pages_cleared> || std::is_same_v<Message, mover_stopped>;

} // namespace

// The announcements come first, since a block that a message drops may be in them.
void pager::receive(pager_message&& message) {
  is_in_use_ = true;
  forecast_.update();
  std::visit(
      [this]<class Message>(Message& each) {
        if (!is_closed_ || is_from_mover<Message>)
          this->handle(std::move(each));
      },
      message);
}

bool pager::prepare() {
  if (!has_memory())
    return false;
  forecast_.update();
  requests_.forget_answered();
  if (regions_.remove_dropped())
    evictor_.note_news();
  if (!evictor_.has_news())
    return false;
  evictor_.begin_round();
  return true;
}

bool pager::serve() {
  if (!has_memory())
    return true;
  if (device_.lost.get() == nullptr) {
    enforce_limits();
    if (!requests_.serve())
      return false;
    // Memory may have come back unseen before the watch began.
    if (requests_.is_short() && !accounts_.is_watching() &&
        (!accounts_.watch_memory() || !requests_.serve()))
      return false;
    sparse_.tend_ready_pages();
  }
  accounts_.note_pages_short(requests_.is_short());
  evictor_.end_round();
  forecast_.guard_headroom();
  forecast_.subscribe();
  wake_by(requests_.next_due());
  return true;
}

relief pager::make_room(const room_wanted& wanted) {
  if (wanted.scope == nullptr && sparse_.trim() != 0)
    return {relief::freed};
  return evictor_.make_room(wanted);
}

// An alarm cannot be called off, so one is set only if none will ring in time.
void pager::wake_by(instant due) noexcept {
  if (due == instant::max() || (!alarms_.empty() && *alarms_.begin() <= due))
    return;
  nofail([&] { alarms_.insert(due); });
  device_.actor.send(pager_message{paging_changed{due}}, due - instant::clock::now());
}

void pager::note_lower_limit(std::shared_ptr<budget_state> scope) {
  if (!has_memory())
    return;
  if (std::ranges::count(over_limit_, scope, &over_limit::scope) == 0)
    over_limit_.push_back({std::move(scope), device_.next_request_number()});
  enforce_limits();
}

std::size_t pager::trim(bool driver_is_short) {
  if (!has_memory())
    return 0;
  if (driver_is_short)
    (void)evictor_.make_room({.bytes = bytes_for_driver, .takes_less = true, .describe_asker = [] {
                                return std::string{"the driver, which had no memory left"};
                              }});
  return sparse_.trim();
}

void pager::describe(snapshot& taken) const {
  regions_.describe(taken.segments);
  sparse_.describe(taken.segments);
  taken.evictions = evictor_.history();
}

void pager::begin_shutdown() noexcept {
  requests_.begin_shutdown();
  evictor_.note_news();
}

bool pager::stop() {
  forecast_.update();
  is_closed_ = true;
  requests_.fail_all(nofail(shut_down_error));
  if (regions_.has_transfers() || sparse_.has_transfers())
    return false;
  if (!stopping_movers_) {
    regions_.free_pinned_copies();
    stopping_movers_ = movers_.stop();
  }
  return *stopping_movers_ == 0;
}

void pager::close() {
  regions_.find_loans();
  sparse_.find_loans();
  mapper_.close();
  device_.main_memory.paged_bytes.set(0);
  device_.paging.spilled_bytes.set(0);
}

void pager::handle(open_region wanted) {
  device_.paging.is_in_use.set();
  if (const error* why = device_.lost.get())
    wanted.answer.fail(*why);
  else
    wanted.answer.succeed(&regions_.open(std::move(wanted.region)));
}

void pager::handle(add_to_region wanted) {
  try {
    if (const error* why = device_.lost.get())
      throw *why;
    wanted.answer.succeed(&regions_.add(wanted));
  } catch (const error& why) {
    wanted.answer.fail(why);
  }
}

void pager::handle(page_in wanted) {
  if (const error* why = device_.lost.get())
    wanted.request->answer->fail(*why);
  else
    requests_.add(std::move(wanted.request));
}

void pager::handle(evict_region wanted) {
  if (const error* why = device_.lost.get())
    wanted.answer.fail(*why);
  else
    requests_.add(std::move(wanted));
}

void pager::handle(paging_changed news) {
  alarms_.erase(news.alarm);
  evictor_.note_news();
}

void pager::handle(queues_changed) noexcept {
  if (std::exchange(are_queues_watched_, false))
    evictor_.note_news();
}

void pager::handle(restored news) {
  regions_.restored(news.transfers);
  evictor_.note_news();
}

void pager::handle(open_sparse wanted) {
  device_.paging.is_in_use.set();
  try {
    if (const error* why = device_.lost.get())
      throw *why;
    sparse_.open(std::move(wanted.block));
    wanted.answer.succeed();
  } catch (const error& why) {
    wanted.answer.fail(why);
  }
}

void pager::handle(decommit_ranges wanted) {
  sparse_.decommit(*wanted.block, wanted.parts, std::move(wanted.after));
  sparse_.tend_ready_pages();
  wanted.answer.succeed();
}

void pager::handle(drop_sparse dropped) {
  const interval all{0, dropped.block->requested_bytes};
  sparse_.decommit(*dropped.block, {&all, 1}, std::move(dropped.after), /*is_dropped=*/true);
  accounts_.refuse_commits_of(*dropped.block);
}

void pager::handle(decommit_is_due due) {
  sparse_.finish_decommit(due.number);
  sparse_.tend_ready_pages();
}

void pager::handle(check_committed wanted) {
  wanted.answer.succeed(sparse_.is_committed(*wanted.block, wanted.part));
}

void pager::enforce_limits() {
  std::erase_if(over_limit_, [this](const over_limit& each) {
    const memory_account& account = device_.main_memory;
    for (;;) {
      const std::size_t used = each.scope ? each.scope->used_bytes() : account.reserved_bytes();
      const std::size_t limit = each.scope ? each.scope->limit_bytes() : account.limit_bytes();
      if (used <= limit)
        return true;
      const relief got = make_room({.scope = each.scope.get(),
                                    .bytes = used - limit,
                                    .takes_less = true,
                                    .waits_for = room_wanted::pins,
                                    .by = {each.number, claimant::waiter},
                                    .describe_asker = [] { return std::string{"a lower limit"}; }});
      if (got.verdict != relief::freed)
        return got.failure.has_value(); // Otherwise a hold may end.
    }
  });
}

} // namespace troupe::detail
