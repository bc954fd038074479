// Where heaps meet pages: ordinary requests evict regions, and pages take the heaps' idle memory.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/shared/charge.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

error dropped_error() {
  return {errc::cancelled, "the sparse buffer was dropped while a commit was waiting"};
}

} // namespace

void admission::paging_changed() noexcept {
  memory_changed();
  queue_.resume_all();
}

void admission::pages_charged(budget_state* budget, std::size_t bytes) noexcept {
  account_.paged_bytes.add(bytes);
  device_.runtime.record(event::pages_resized{&device_, static_cast<std::ptrdiff_t>(bytes)});
  if (budget == nullptr)
    return;
  budget->live_bytes.add(bytes);
  budget->paged_bytes += bytes;
  resize_carve_out(*budget);
}

void admission::pages_refunded(budget_state* budget, std::size_t bytes,
                               bool were_returning) noexcept {
  account_.paged_bytes.subtract(bytes);
  device_.runtime.record(event::pages_resized{&device_, -static_cast<std::ptrdiff_t>(bytes)});
  pager_->note_room_freed();
  if (budget == nullptr)
    return;
  budget->paged_bytes -= bytes;
  resize_carve_out(*budget);
  if (were_returning)
    return budget->refund_returning(bytes);
  budget->live_bytes.subtract(bytes);
  budget->refund(bytes);
}

void admission::shrink_grant(std::uint64_t number, std::size_t bytes) noexcept {
  if (number == 0)
    return;
  grant_log::grant logged = grants_.remove(number);
  logged.bytes -= bytes;
  if (logged.bytes != 0)
    grants_.add(number, logged);
}

// A carve-out's budget gives up as much as it is to be charged. That may free no whole mapping, and
// then it offers all that it has. It takes back what is left at the next `settle`.
std::optional<std::size_t> admission::shed_for_pages(page_charges charges, std::size_t bytes) {
  const auto is_entitled = [](const auto& each) { return each.first->is_entitled_to(each.second); };
  const auto has_carve_out = [this](const auto& each) { return carve_outs_.has(each.first); };
  const bool goes_first = !charges.empty() && std::ranges::all_of(charges, is_entitled);
  const auto shed = [&]() -> std::optional<std::size_t> {
    if (!carve_outs_.settle())
      return std::nullopt;
    return memory_.shed(bytes + (goes_first ? 0 : carve_outs_.missing_bytes()));
  };
  if (std::ranges::none_of(charges, has_carve_out))
    return memory_.shed(bytes + carve_outs_.missing_bytes());

  for (const auto& [budget, charge] : charges)
    resize_carve_out(*budget, charge);
  std::optional<std::size_t> short_bytes = shed();
  if (short_bytes.value_or(0) != 0 && goes_first) {
    for (const auto& [budget, charge] : charges)
      resize_carve_out(*budget, max_limit);
    short_bytes = shed();
  }
  for (const auto& [budget, charge] : charges)
    resize_carve_out(*budget);
  return short_bytes;
}

bool admission::shed_all() {
  const auto heaps = memory_.recall_spare();
  if (heaps)
    memory_.trim(*heaps);
  return heaps.has_value();
}

bool admission::has_plenty(std::size_t bytes) const noexcept {
  return !is_short() && memory_.source().has_plenty(bytes);
}

bool admission::is_held_by_queued_work(const budget_state* scope, std::size_t bytes) {
  const std::size_t evictable = pager_->evictable_bytes(scope);
  const std::size_t uncleared = device_.paging.uncleared_bytes.get();
  if (scope != nullptr) {
    const std::size_t held = scope->returning_bytes.get() + uncleared;
    return held != 0 && bytes <= held + evictable;
  }
  const std::size_t pages = pager_->sparse().returning_bytes() + uncleared;
  const memory_stats now = account_.snapshot();
  return (pages != 0 || memory_.is_any_busy()) &&
         bytes <= pages + now.pending_bytes + now.cached_bytes + evictable;
}

void admission::refuse_commits_of(const sparse_block& dropped) {
  if (dropped.commits.get() == 0)
    return;
  for (const std::uint64_t number : queue_.select(
           [&](const waiter& each) { return each.commit && each.commit->block.get() == &dropped; }))
    remove(number)->answer->fail(dropped_error());
}

/// Evicts until the request can be served, or must wait, or nothing more would help.
admission::attempt admission::take_evicting(const demand& wanted) {
  for (;;) {
    attempt result = take(wanted);
    auto* why = std::get_if<shortage>(&result);
    const bool over_budget = why != nullptr && why->code == errc::over_budget;
    if (why == nullptr || !has_pager() || (over_budget && wanted.waiting != nullptr))
      return result;

    room_wanted room = room_for(wanted);
    if (over_budget) {
      room.scope = wanted.charged.budget;
      room.bytes = room.scope->bytes_short_of(wanted.total_bytes);
    } else {
      room.takes_less = why->cause == shortage::by_driver;
      room.bytes = room.takes_less ? wanted.total_bytes : bytes_to_evict(wanted);
    }
    if (why->cause == shortage::by_commands)
      return result;
    if (why->code == errc::would_block && wanted.total_bytes <= free_bytes() &&
        pager_->evictable_bytes(nullptr) != 0 && is_patient(wanted))
      return result;
    if (would_evict_headroom(wanted, room))
      return wait_for_commands(wanted);
    const relief got = pager_->make_room(room);
    if (got.verdict == relief::freed)
      continue;
    if (got.failure)
      return *got.failure;

    const std::optional<error>& failed = pager_->evictions().save_failure();
    if (got.verdict == relief::coming && failed && room.waits_for == room_wanted::nothing)
      why->reason = failed->what();
    else if (got.verdict == relief::coming)
      *why = {errc::would_block,
              "regions must be saved, or their commands must finish, before "
              "they can be evicted",
              shortage::by_paging};
    else if (!over_budget && pager_->sparse().returning_bytes() >= room.bytes)
      *why = {errc::would_block, "queued work still holds pages that may serve it"};
    return result;
  }
}

/// Whether a request that queued work will serve should wait for that. To evict instead would only
/// let the program run further ahead, at the price of loading it all again.
bool admission::is_patient(const demand& wanted) noexcept {
  if (wanted.waiting == nullptr)
    return false;
  queued& own = *queue_.find(wanted.waiting->request->number);
  const instant now = instant::clock::now();
  if (own.evicts_from == instant::max())
    own.evicts_from = now + std::min<instant::duration>(device_.runtime.settings.hold_back_time,
                                                        (own.request->deadline - now) / 2);
  if (now < own.evicts_from)
    pager_->wake_by(own.evicts_from);
  return now < own.evicts_from;
}

/// What a request must leave for the pages of queued commands. That is nothing if it is for work
/// that is under way, if it has long waited and only later commands are left, or if they need the
/// program to drop something in any case.
std::size_t admission::headroom_against(const demand& wanted,
                                        const budget_state* scope) const noexcept {
  const std::size_t headroom = pager_->forecast().headroom(scope);
  const budget_state* budget = wanted.charged.budget;
  if (headroom == 0 || wanted.admitted || wanted.from_task ||
      (scope == nullptr && budget != nullptr && budget->is_entitled_to(wanted.total_bytes)))
    return 0;
  if (const queued* own = wanted.waiting; own != nullptr && own->commands_before &&
                                          are_finishing(*own->commands_before) &&
                                          instant::clock::now() >= own->evicts_from)
    return 0;
  const std::size_t soon =
      scope != nullptr ? scope->room_bytes() + scope->returning_bytes.get() : free_bytes();
  return headroom <= soon + pager_->evictable_bytes(scope) ? headroom : 0;
}

bool admission::would_evict_headroom(const demand& wanted, const room_wanted& room) const noexcept {
  const std::size_t evictable = pager_->evictable_bytes(room.scope);
  const std::size_t headroom = headroom_against(wanted, room.scope);
  return headroom != 0 && room.bytes <= evictable && room.bytes + headroom > evictable;
}

/// For a request that has its blocks, and has yet to be charged for them.
std::optional<admission::attempt> admission::check_headroom(const demand& wanted,
                                                            std::size_t device_headroom) {
  const budget_state* budget = wanted.charged.budget;
  if (const std::size_t headroom = budget != nullptr ? headroom_against(wanted, budget) : 0;
      headroom != 0 &&
      wanted.total_bytes + headroom > budget->room_bytes() + pager_->evictable_bytes(budget))
    return wait_for_commands(wanted);
  const std::size_t evictable = pager_->evictable_bytes(nullptr);
  const std::optional<std::size_t> lacking =
      memory_.shed(device_headroom - std::min(device_headroom, evictable));
  if (!lacking)
    return heap_set::delay::borrower;
  return *lacking != 0 ? std::optional<attempt>{wait_for_commands(wanted)} : std::nullopt;
}

shortage admission::wait_for_commands(const demand& wanted) {
  if (wanted.waiting != nullptr) {
    queued& own = *queue_.find(wanted.waiting->request->number);
    if (!own.commands_before)
      own.commands_before = pager_->forecast().last_commands();
    (void)is_patient(wanted);
  }
  pager_->watch_queues();
  return {errc::would_block, "queued commands need that room for their regions",
          shortage::by_commands};
}

room_wanted admission::room_for(const demand& wanted) const {
  const waiter* request = wanted.waiting != nullptr ? wanted.waiting->request.get() : nullptr;
  room_wanted room = wanted.room != nullptr ? *wanted.room : room_wanted{};
  if (request != nullptr) {
    room.waits_for = request->is_tried_once ? room_wanted::nothing : room_wanted::pins;
    room.by = {request->number, claimant::waiter};
  }
  const char* what = wanted.heap != nullptr ? "an allocation"
                     : request->commit      ? "a commit"
                                            : "a reservation";
  room.for_budget = wanted.charged.budget;
  room.describe_asker = [what, bytes = wanted.total_bytes, budget = room.for_budget] {
    return fmt::format("{} of {}{}", what, format_bytes(bytes),
                       budget != nullptr ? " in " + title_of(*budget) : "");
  };
  return room;
}

/// First what the limit lacks, and then enough for mappings of its own.
std::size_t admission::bytes_to_evict(const demand& wanted) const noexcept {
  const budget_state* budget = wanted.charged.budget;
  const bool entitled = budget != nullptr && budget->is_entitled_to(wanted.total_bytes);
  const std::size_t needed = wanted.total_bytes + (entitled ? 0 : carve_outs_.missing_bytes());
  const memory_source& source = memory_.source();
  if (wanted.heap == nullptr && wanted.waiting->request->commit)
    return std::max<std::size_t>(source.shortfall(needed), 1);
  if (const std::size_t there = free_bytes(); needed > there && !entitled)
    return needed - there;
  const std::size_t unit = source.layout().unit_bytes;
  return std::max<std::size_t>(source.shortfall(round_up(wanted.total_bytes, unit)), 1);
}

/// Returns whether the waiter's plight has changed.
bool admission::evict_in_budget(queued& next) {
  const waiter& request = *next.request;
  if (!has_pager())
    return false;
  const demand wanted{.heap = request.heap,
                      .sizes = request.sizes,
                      .total_bytes = request.total_bytes,
                      .charged = {request.budget.get()},
                      .waiting = &next};
  room_wanted room = room_for(wanted);
  room.scope = request.budget.get();
  room.bytes = room.scope->bytes_short_of(request.total_bytes);
  if (room.bytes <= room.scope->returning_bytes.get() && pager_->evictable_bytes(room.scope) != 0 &&
      is_patient(wanted))
    return false;
  if (would_evict_headroom(wanted, room)) {
    (void)wait_for_commands(wanted);
    return false;
  }
  const relief got = pager_->make_room(room);
  if (got.failure)
    remove(request.number)->answer->fail(*got.failure);
  return got.verdict == relief::freed || got.failure;
}

/// Returns whether any memory was freed.
bool admission::evict_for_carve_outs() {
  const std::size_t missing = carve_outs_.missing_bytes();
  if (!has_pager() || missing == 0)
    return false;
  const memory_source& source = memory_.source();
  const std::size_t lacking = source.shortfall(round_up(missing, source.layout().unit_bytes));
  return pager_
             ->make_room({.bytes = lacking != 0 ? lacking : missing,
                          .takes_less = true,
                          .waits_for = room_wanted::pins,
                          .by = {UINT64_MAX, claimant::waiter},
                          .describe_asker =
                              [] { return std::string{"a guaranteed share or a reservation"}; }})
             .verdict == relief::freed;
}

bool admission::has_pager() const noexcept {
  return pager_ != nullptr && pager_->has_memory();
}

bool admission::is_room_coming(const budget_state* scope) const noexcept {
  return pager_ != nullptr &&
         (pager_->evictions().is_room_coming(scope) ||
          (pager_->are_queues_watched() && pager_->forecast().headroom(scope) != 0));
}

/// Works out what it has yet to get. If that is nothing, it answers it and returns false.
bool admission::measure_commit(waiter& request) {
  const std::optional<std::size_t> missing = pager_->sparse().missing_bytes(*request.commit);
  request.total_bytes = missing.value_or(0);
  if (!missing)
    request.answer->fail(dropped_error());
  else if (*missing == 0)
    pager_->sparse().commit(request, 0);
  else if (const auto hopeless = never_fits(*missing, request.budget.get()))
    refuse(request, *hopeless, errors_.usage_text());
  else
    return true;
  return false;
}

/// Other commits and decommits change what it needs. Returns whether they have.
bool admission::measure_commit_again(queued& next) {
  if (pager_->sparse().missing_bytes(*next.request->commit) == next.request->total_bytes)
    return false;
  const hold_back hold = next.hold;
  if (auto request = remove(next.request->number); measure_commit(*request))
    enqueue({std::move(request), hold});
  return true;
}

/// Makes a commit's pages ready.
admission::attempt admission::take_pages(const waiter& request) {
  sparse_table& sparse = pager_->sparse();
  const std::vector<extent> pages = sparse.unmapped_pages(*request.commit);
  const std::pair charge{request.budget.get(), request.total_bytes};
  const std::optional<std::size_t> short_bytes = shed_for_pages(
      {&charge, request.budget ? 1U : 0U}, pages.empty() ? 0 : pages.size() * pages.front().size());
  if (!short_bytes)
    return heap_set::delay::borrower;
  if (*short_bytes != 0 && memory_.is_any_busy())
    return shortage{errc::would_block, "queued work still holds memory that may serve it"};
  if (*short_bytes != 0)
    return shortage{errc::out_of_memory,
                    "its pages do not fit beside the heaps and the other pages"};

  status mapped = sparse.make_ready(*request.commit, pages);
  if (mapped.code == status::out_of_memory) {
    if (!shed_all())
      return heap_set::delay::borrower;
    mapped = sparse.make_ready(*request.commit, pages);
  }
  if (mapped.code == status::out_of_memory)
    return shortage{errc::out_of_memory, "the driver has no more [" + mapped.text() + "]",
                    shortage::by_driver};
  if (!mapped)
    return device_.fail(mapped, "committing " + format_bytes(request.total_bytes));
  return blocks{};
}

} // namespace troupe::detail
