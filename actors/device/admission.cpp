// Judging one request: its budget, those who wait, and the heap set.

#include "actors/device/admission.hpp"

#include "actors/device/paging/pager.hpp"
#include "actors/shared/charge.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {

admission::admission(device_state& device, heap_set& memory, pager* pages)
    : device_(device), memory_(memory), pager_(pages), account_(device.account(memory.kind())),
      errors_(device, memory.kind()) {}

std::optional<heap_set::delay> admission::serve(allocate_block& wanted) {
  if (const error* why = device_.lost.get()) {
    wanted.answer.fail(*why);
    return {};
  }
  const allocation_options& terms = wanted.options;
  const budget_state* budget = terms.charged.budget;
  if (budget != nullptr && queue_.has(budget)) { // Nothing announces that a block is pending.
    queue_.resume(budget);
    if (!serve_waiters())
      return heap_set::delay::borrower;
  }
  shared_heap& noted_in = terms.freed_through ? *terms.freed_through : *wanted.heap;
  if (memory_.recall(noted_in) == nullptr)
    return heap_set::delay::borrower;

  const std::size_t size = block_size_for(wanted.bytes);
  // Work that is under way would rather wait for an eviction than fail.
  room_wanted room{.pinned_by_asker = wanted.pinned_by_asker};
  if (wanted.from_task && terms.admitted && has_pager()) {
    if (wanted.claimant == 0) {
      wanted.claimant = device_.next_request_number();
      wanted.waiting_since = instant::clock::now();
    }
    const bool is_patient = instant::clock::now() < wanted.waiting_since + longest_wait_for_pins;
    room.waits_for = is_patient ? room_wanted::pins : room_wanted::saves;
    room.by = {wanted.claimant};
  }
  const demand own{terms.purpose == block_purpose::buffer
                       ? &carve_outs_.heap_for_buffer(*wanted.heap, budget, size)
                       : wanted.heap,
                   {&wanted.bytes, 1},
                   size,
                   terms.charged,
                   wanted.asker,
                   wanted.from_task,
                   terms.admitted || wanted.bytes == 0,
                   nullptr,
                   &room,
                   terms.keeps_segments};
  const bool entitled = budget != nullptr && budget->is_entitled_to(own.total_bytes);
  std::optional<shortage> barred = never_fits(own.total_bytes, budget);
  if (!barred && !own.admitted)
    barred = would_overtake(budget, own.total_bytes);

  // Read first: a refund that comes after the attempt would otherwise be missed by both.
  const std::size_t returning = budget != nullptr ? budget->returning_bytes.get() : 0;
  attempt result = barred ? attempt{*barred} : take_evicting(own);
  if (const auto* why = std::get_if<shortage>(&result);
      why != nullptr && why->cause == shortage::by_paging && wanted.claimant != 0) {
    if (room.waits_for == room_wanted::pins)
      pager_->wake_by(wanted.waiting_since + longest_wait_for_pins);
    return heap_set::delay::pager;
  }

  if (const auto* wait = std::get_if<heap_set::delay>(&result)) {
    if (*wait == heap_set::delay::borrower || ++wanted.reaper_waits <= most_reaper_waits)
      return *wait;
    result = shortage{errc::would_block, "others keep taking the segments that are freed for it"};
  }
  if (const auto* why = std::get_if<error>(&result)) {
    wanted.answer.fail(*why);
  } else if (auto* why = std::get_if<shortage>(&result)) {
    // A task's own temporaries will not come back in time to help it.
    const std::size_t kept =
        terms.charged.credit != nullptr ? terms.charged.credit->temporary_bytes() : 0;
    if (why->code == errc::over_budget && !barred &&
        budget->used_bytes() + own.total_bytes + kept <= budget->limit_bytes() + returning)
      *why = {errc::would_block, why->reason + ", of which queued work still holds some"};
    if (!barred && why->code != errc::would_block)
      report_pressure(bytes_short(own.total_bytes, budget, *why), budget,
                      why->code == errc::over_budget);
    if (auto* recorder = wanted.heap->recorder)
      recorder->add(event::refused{wanted.heap, wanted.bytes, why->code, budget}, {}, wanted.asker);
    if (terms.or_null)
      wanted.answer.succeed(nullptr);
    else
      wanted.answer.fail(errors_.refusal("allocate", wanted.bytes, *why, errors_.usage_text()));
  } else {
    block* granted = std::get<blocks>(result).front();
    granted->requested_bytes -= terms.padding;
    granted->grant = log_grant(budget, own.total_bytes, entitled);
    noted_in.hand_out(*granted, terms.purpose);
    if (auto* recorder = wanted.heap->recorder)
      recorder->allocated(*granted, wanted.asker);
    if (carve_outs_.is_settled())
      lend(); // Before the answer, so that the caller's next allocation finds the heap in its slot.
    wanted.answer.succeed(granted);
  }
  return {};
}

// While a request waits, the heap set gives back just what would help it.
void admission::give_back_unless_caching() {
  if (device_.runtime.settings.caching || found_.is_short || !watch_memory())
    return;
  if (const auto heaps = memory_.recall_spare())
    memory_.trim(*heaps);
}

void admission::lend() noexcept {
  memory_.lend(is_short() ? borrowers::carve_outs : borrowers::anyone);
  if (watching_ && !is_short()) // Blocks come back unseen from now on.
    memory_changed();
  if (account_.has_waiters() != is_short()) {
    account_.set_has_waiters(is_short());
    if (is_short())
      device_.release.send(blocks_dropped{}); // It may be keeping some under its threshold.
  }
}

std::size_t admission::largest_request() const noexcept {
  const std::size_t unit = memory_.source().layout().unit_bytes;
  return account_.limit_bytes() / unit * unit;
}

/// What anyone could have once queued work has finished, wherever it lies.
std::size_t admission::free_bytes() const noexcept {
  const std::size_t limit = largest_request();
  return limit - std::min(limit, account_.kept_bytes() + account_.snapshot().graph_bytes);
}

std::optional<shortage> admission::never_fits(std::size_t bytes, const budget_state* budget) const {
  if (budget != nullptr && bytes > budget->limit_bytes())
    return shortage{errc::over_budget, fmt::format("that is more than {}, of {}", title_of(*budget),
                                                   format_bytes(budget->limit_bytes()))};
  if (bytes > account_.limit_bytes())
    return shortage{errc::out_of_memory, "that is more than the limit"};
  if (bytes > largest_request())
    return shortage{errc::out_of_memory, "that is more than the limit, once it is rounded up to "
                                         "a multiple of " +
                                             format_bytes(memory_.source().layout().unit_bytes)};
  return std::nullopt;
}

std::optional<shortage> admission::would_overtake(const budget_state* budget, std::size_t bytes) {
  const waiter* head = queue_.holder_of(budget);
  if (head == nullptr || head->priority < 0) {
    const bool entitled = budget != nullptr && budget->is_entitled_to(bytes);
    const queued* holder = entitled ? nullptr : queue_.find(found_.holder);
    head = holder != nullptr ? holder->request.get() : nullptr;
  }
  if (head != nullptr && head->priority >= 0)
    return shortage{errc::would_block, behind(*head)};
  return std::nullopt;
}

admission::attempt admission::take(const demand& wanted) {
  budget_state* budget = wanted.charged.budget;
  if (!can_afford(wanted.charged, wanted.total_bytes))
    return budget_is_full(*budget);
  const std::size_t headroom = has_pager() ? headroom_against(wanted, nullptr) : 0;
  const waiter* request = wanted.waiting != nullptr ? wanted.waiting->request.get() : nullptr;
  const bool is_commit = request != nullptr && request->commit;
  attempt result = is_commit ? take_pages(*request) : take_blocks(wanted);
  const bool leaves_other_holes = carve_outs_.take_swap();
  const blocks* taken = std::get_if<blocks>(&result);
  if (taken == nullptr)
    return result;

  // Only now is it sure that what has come back until this moment is what it got.
  std::optional<attempt> refused;
  if (would_jump_queue(wanted))
    refused = heap_set::delay::borrower;
  else if (const auto by_others = may_be_overtaken(wanted))
    refused = *by_others;
  else if (auto for_commands = has_pager() ? check_headroom(wanted, headroom) : std::nullopt)
    refused = std::move(for_commands);
  else if (!(wanted.heap == nullptr ? budget == nullptr || budget->try_charge(wanted.total_bytes)
                                    : try_charge(wanted.charged, *taken)))
    refused = budget_is_full(*budget); // A caller with a borrowed heap was quicker.
  if (refused) {
    put_back(*taken);
    if (is_commit) // Or whoever evicted its pages would take that for news, and have it tried
                   // again.
      pager_->sparse().trim();
    return *refused;
  }
  if (leaves_other_holes)
    memory_changed();
  return result;
}

admission::attempt admission::take_blocks(const demand& wanted) {
  if (wanted.sizes.size() > 1 &&
      account_.snapshot().live_bytes + wanted.total_bytes > account_.limit_bytes()) {
    if (!memory_.recall_spare())
      return heap_set::delay::borrower;
    if (account_.snapshot().live_bytes + wanted.total_bytes > account_.limit_bytes())
      return shortage{errc::out_of_memory, "they do not fit beside the live buffers"};
  }

  blocks taken;
  std::size_t taken_bytes = 0;
  taken.reserve(wanted.sizes.size());
  for (const std::size_t bytes : wanted.sizes) {
    heap_set::attempt one;
    try {
      one =
          wanted.heap != nullptr
              ? carve_outs_.allocate(wanted.charged, *wanted.heap,
                                     {block_size_for(bytes), wanted.asker, wanted.from_task, false,
                                      wanted.keeps_segments},
                                     taken_bytes)
              : carve_outs_.take_range(*wanted.waiting->request->reservation, bytes, wanted.asker);
    } catch (...) {
      put_back(taken); // Or a shutdown would take them for buffers, and keep its state for good.
      throw;
    }
    if (block** allocated = std::get_if<block*>(&one)) {
      (*allocated)->purpose = block_purpose::buffer;
      (*allocated)->requested_bytes = bytes;
      taken.push_back(*allocated);
      taken_bytes += (*allocated)->memory.size();
      continue;
    }
    put_back(taken);
    if (const auto* why = std::get_if<shortage>(&one))
      return *why;
    if (const auto* why = std::get_if<error>(&one))
      return *why;
    return std::get<heap_set::delay>(one);
  }
  return taken;
}

/// Whether memory has come back since those that it passes were tried. They then go first again,
/// after a message that this sends.
bool admission::would_jump_queue(const demand& wanted) noexcept {
  const budget_state* budget = wanted.charged.budget;
  if (wanted.admitted)
    return false;
  if (budget != nullptr && queue_.is_passing_over(budget) && !budget->will_notify())
    queue_.resume(budget);
  else if (found_.is_short && (budget == nullptr || !budget->is_entitled_to(wanted.total_bytes)) &&
           memory_.saw_return())
    memory_changed();
  else
    return false;
  device_.actor.send(heap_returned{});
  return true;
}

// Whatever was asked for before the memory came back has been counted by now.
std::optional<admission::overtaken>
admission::may_be_overtaken(const demand& wanted) const noexcept {
  if (wanted.waiting == nullptr || wanted.waiting->catch_up == queued::caught_up)
    return std::nullopt;
  const std::size_t coming = account_.bytes_on_their_way(wanted.waiting->request->priority);
  const budget_state* budget = wanted.charged.budget;
  if (coming == 0)
    return std::nullopt;
  memory_.publish();
  const bool competes = budget == nullptr || !budget->is_entitled_to(wanted.total_bytes);
  if (competes && coming > free_bytes())
    return overtaken{true};
  if (budget != nullptr && coming + wanted.total_bytes > budget->room_bytes() &&
      budget->waiters.unanswered() > 1)
    return overtaken{competes && (found_.is_short || account_.has_waiters())};
  return std::nullopt;
}

void admission::put_back(const blocks& taken) {
  for (block* each : taken)
    shared_heap::of(*each).take_back(*each);
  memory_.publish();
}

/// Gives the grant's number, or zero if nobody waits whom it could be in the way of.
std::uint64_t admission::log_grant(const budget_state* budget, std::size_t bytes,
                                   bool entitled) noexcept {
  // Waiters that are on their way count too, besides the one that this may be for.
  const bool in_budget =
      queue_.has(budget) || (budget != nullptr && budget->waiters.unanswered() > 1);
  const bool on_device = !queue_.empty() || account_.published.waiters.get() > 1;
  const grant_log::grant made{bytes, in_budget ? budget : nullptr, on_device && !entitled};
  if (bytes == 0 || (made.budget == nullptr && !made.counts_for_device))
    return 0;
  const std::uint64_t number = device_.next_request_number();
  grants_.add(number, made);
  return number;
}

} // namespace troupe::detail
