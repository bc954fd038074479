#include "actors/shared/pinning.hpp"

#include "actors/shared/runtime_state.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// How many announcements may gather before the pager is woken to take them.
constexpr std::size_t most_unseen_announcements = 1024;

void unpin_each(device_state& device, std::span<const page_use> uses) noexcept {
  bool is_wanted = false;
  for (const page_use& each : uses)
    is_wanted = each.block->pins->unpin() || is_wanted;
  if (is_wanted)
    device.tell_pager(paging_changed{});
}

/// All or nothing, with no message.
bool try_pin(const page_demand& wanted) noexcept {
  const std::span<const page_use> uses = wanted.uses();
  for (std::size_t pinned = 0; pinned < uses.size(); ++pinned) {
    const region_block& next = *uses[pinned].block;
    const bool has_pin = next.is_ready.is_set() && next.pins->try_pin();
    if (!has_pin || !next.looks_ready()) {
      unpin_each(wanted.device, uses.first(pinned + (has_pin ? 1 : 0)));
      return false;
    }
  }
  note_changes(wanted);
  return true;
}

void ask_pager(const command& head, const std::shared_ptr<page_demand>& wanted) noexcept {
  auto request = nofail([&] {
    auto made = std::make_unique<page_request>();
    made->asker = title_of(head.result->command, head.name);
    made->answer = std::make_shared<future_core>();
    return made;
  });
  request->demand = wanted;
  request->deadline = head.terms ? head.terms->deadline : instant::max();
  wanted->answer = request->answer;
  send_page_request(std::move(request), head.terms ? head.terms->stop : std::stop_token{});
}

bool will_be_skipped(const command& head) noexcept {
  return head.result->command.timeline->stream->device.lost.get() != nullptr ||
         (head.terms && head.terms->reason_to_stop()) || head.inputs.failed() != nullptr;
}

} // namespace

void add_page_use(command& work, page_use more, page_demand::kind_type kind) {
  device_state& device = more.block->owner->device;
  std::shared_ptr<page_demand>* place = &work.pages;
  while (*place != nullptr && std::less{}(&(*place)->device, &device))
    place = &(*place)->on_next_device;
  if (*place == nullptr || &(*place)->device != &device) {
    auto made = std::make_shared<page_demand>(device, kind);
    made->on_next_device = std::move(*place);
    *place = std::move(made);
  }
  more.generation = more.block->region().generation.get();
  (*place)->add(more);
}

void announce_pages(const command& work) noexcept {
  for (const auto* each = &work.pages; *each != nullptr; each = &(*each)->on_next_device) {
    page_demand& demand = **each;
    paging_account& paging = demand.device.paging;
    demand.command = work.result->command;
    if (!work.name.empty())
      nofail([&] { demand.name = work.name; });
    demand.blocks_shortcut = !is_ready(demand);
    if (demand.blocks_shortcut)
      demand.device.main_memory.block_shortcut();
    const bool is_urgent = demand.blocks_shortcut;
    demand.self = *each;
    (void)paging.announced.push(demand);
    if (paging.announcements.add(1) % most_unseen_announcements == 0 || is_urgent)
      demand.device.tell_pager(queues_changed{});
  }
}

future_core* pin_pages(command& head) noexcept {
  for (const auto* each = &head.pages; *each != nullptr; each = &(*each)->on_next_device) {
    page_demand& demand = **each;
    if (!demand.is_pinned && demand.answer == nullptr) {
      if (will_be_skipped(head))
        return nullptr;
      if (demand.is_pinned = try_pin(demand); !demand.is_pinned)
        ask_pager(head, *each);
    }
    if (demand.is_pinned)
      continue;
    if (!demand.answer->ready())
      return demand.answer.get();
    if (demand.answer->failure() != nullptr)
      return nullptr;
    demand.is_pinned = true;
  }
  return nullptr;
}

void pin_for_capture(command& capture, region_block& touched) {
  std::shared_ptr<page_demand>* last = &capture.pages;
  for (; *last != nullptr; last = &(*last)->on_next_device)
    for (const page_use& each : (*last)->uses())
      if (each.block == &touched)
        return;

  const auto wanted = std::make_shared<page_demand>(touched.owner->device, page_demand::capture);
  wanted->add({&touched, access_mode::read});
  if (!try_pin(*wanted)) {
    auto request = std::make_unique<page_request>();
    request->demand = wanted;
    request->asker = "a capture";
    pin_now(std::move(request));
  }
  wanted->is_pinned = true;
  *last = wanted;
}

void pin_now(std::unique_ptr<page_request> request) {
  request->is_allocation = true;
  request->pinned_by_asker = pins_of_running_task(request->demand->device);
  ask<void>([&](promise<void> answer) {
    request->answer = std::move(answer).take();
    send_page_request(std::move(request), {});
  }).get();
}

bool fail_unless_pinned(const command& head) {
  for (const page_demand* each = head.pages.get(); each != nullptr;
       each = each->on_next_device.get()) {
    if (!each->is_pinned) {
      assert(each->answer && each->answer->failure() != nullptr);
      fail_command(*head.result, *each->answer->failure(), each->failed_input.lock().get());
      return true;
    }
  }
  return false;
}

void report_failed_writes(const command& failed) noexcept {
  for (page_demand* each = failed.pages.get(); each != nullptr; each = each->on_next_device.get()) {
    if (std::exchange(each->has_reported_failure, true))
      continue;
    std::vector<page_use> written;
    for (const page_use& use : each->uses()) {
      if (use.mode == access_mode::write || use.mode == access_mode::overwrite) {
        nofail([&] { written.push_back(use); });
        use.block->region().unseen_failures.add(1);
      }
    }
    if (!written.empty())
      each->device.tell_pager(
          write_failed{std::move(written), *failed.result->failure.get(), failed.result});
  }
}

void unpin_pages(page_demand& finished) noexcept {
  for (page_demand* each = &finished; each != nullptr; each = each->on_next_device.get())
    if (std::exchange(each->is_pinned, false))
      unpin_each(each->device, each->uses());
}

void send_page_request(std::unique_ptr<page_request> request,
                       const std::stop_token& stop) noexcept {
  device_state& device = request->demand->device;
  const bool is_restore = request->demand->kind == page_demand::restore;
  if (!is_restore) {
    request->on_success = nofail([] { return std::make_shared<job>(); });
    const auto leave = [&device, on_success = request->on_success,
                        alive = device.runtime.weak_from_this()](bool cancelled) {
      if (!cancelled && *on_success)
        std::exchange(*on_success, {})();
      else if (const auto runtime = cancelled ? alive.lock() : nullptr)
        device.tell_pager(paging_changed{});
    };
    request->answer->before_answering(nofail([&] { return callable<bool>{leave}; }));
  }
  if (stop.stop_possible())
    nofail([&] {
      request->on_stop.emplace(stop, [&device, is_restore, answer = request->answer] {
        if (answer->cancel() && is_restore)
          device.tell_pager(paging_changed{});
      });
    });
  device.tell_pager(page_in{std::move(request)});
}

const page_demand* pins_of_running_task(const device_state& device) noexcept {
  const page_demand* found = running_task != nullptr ? running_task->work.pages.get() : nullptr;
  while (found != nullptr && &found->device != &device)
    found = found->on_next_device.get();
  return found;
}

} // namespace troupe::detail
