// The steps that run the client's own work on the cells.

#include "tests/model/paging/client.hpp"

#include "tests/support/gate.hpp"

#include <algorithm>

namespace troupe::model::paging {
namespace {

struct planted_failure : std::runtime_error {
  planted_failure() : runtime_error("a planted failure") {}
};

access access_to_all(const region& all, access_mode mode) {
  switch (mode) {
  case access_mode::read:
    return read(all);
  case access_mode::write:
    return write(all);
  case access_mode::overwrite:
    return overwrite(all);
  default:
    return use(all);
  }
}

/// Calls `blocking`, and gives its outcome in the form that a mark would.
template <class Fn>
std::function<std::optional<error>()> outcome_of(Fn blocking) {
  std::optional<error> seen;
  try {
    blocking();
  } catch (const error& why) {
    seen = why;
  } catch (const planted_failure& planted) {
    seen = error{errc::task_failed, planted.what()};
  }
  return [seen] { return seen; };
}

} // namespace

void client::kernel::launch(void* native_stream) const {
  for (const part& each : parts) {
    if (each.seen != nullptr)
      driver->copy(native_stream, each.seen, each.at, sizeof(cell));
    if (each.value)
      driver->fill(native_stream, each.at, *each.value, sizeof(cell));
  }
}

// An overwrite looks too, since the pages that it finds must not show another tenant's bytes.
void client::plan_work(const step& next, item& target, access_mode mode, task_plan& plan) {
  touch& noted = plan.touches.emplace_back(touch{target.model, mode});
  noted.value = byte_of(target.model->owner, next.shape + target.model->slot);
  for (std::size_t at = 0; at < target.offsets.size(); ++at) {
    if (!target.present[at] || (mode == access_mode::use && !may_use(next, at)))
      continue;
    kernel::part part{target.data + target.offsets[at], new_sight(), {}};
    noted.looks.push_back({at, part.seen});
    if (mode == access_mode::overwrite ||
        (mode != access_mode::read && (next.shape + at) % 3 != 0)) {
      part.value = noted.value;
      noted.writes.push_back(at);
    }
    plan.work.parts.push_back(part);
  }
  if (target.home && mode != access_mode::read)
    target.home->changed = true;
}

client::task_plan client::plan_task(const step& next) {
  task_plan plan{{&stage_.driver}};
  std::size_t room = plan_.room_pages;
  for (const auto [index, whole, mode] : next.operands) {
    const std::size_t pages =
        whole ? plan_.regions[index].most_pages : pages_needed(*slots_[index]);
    if (pages > room)
      continue;
    room -= pages;
    plan.operands.push_back({index, whole, mode});
    if (!whole) {
      plan.accesses.push_back(access_to(slots_[index]->real(), mode));
      plan_work(next, *slots_[index], mode, plan);
      continue;
    }
    open_region& all = *regions_[index];
    plan.accesses.push_back(access_to_all(all.handle, mode));
    all.changed = all.changed || mode != access_mode::read;
    for (item* each : members_of(all))
      plan_work(next, *each, mode, plan);
  }
  return plan;
}

std::vector<errc> client::excuses_for(const std::vector<operand>& declared) const {
  const auto has_unknown_members = [this](const operand& each) {
    return each.whole && regions_[each.index]->has_unknown_members;
  };
  if (std::ranges::none_of(declared, has_unknown_members))
    return {};
  return {errc::dependency_failed, errc::contents_lost};
}

void client::run_task(const step& next) {
  const stream& on = stage_.streams[next.stream];
  task_plan plan = plan_task(next);
  command noted{.touches = plan.touches,
                .throws = next.end == ending::throws,
                .excused = excuses_for(plan.operands)};

  const std::stop_source stopper;
  const std::stop_token stop = stopper.get_token();
  const std::string name = std::to_string(number_) + '.' + std::to_string(position_);
  task_options options{.stop = &stop, .name = name};
  if (next.end == ending::stopped) {
    stopper.request_stop();
    noted.skipped_with = errc::cancelled;
  } else if (next.end == ending::past_deadline) {
    options.deadline = std::chrono::steady_clock::now() - std::chrono::seconds{1};
    noted.skipped_with = errc::timed_out;
  } else if (next.end == ending::near_deadline) {
    options.deadline =
        std::chrono::steady_clock::now() + std::chrono::microseconds{next.shape % 999};
    noted.excused.push_back(errc::timed_out);
  }

  const testing::gate until;
  if (next.also == extra::waits_at_gate)
    stage_.watch.add_hold([until] { until.open(); });
  else
    until.open();

  std::optional<allocator> pointers;
  std::size_t owner = 0;
  for (const operand& each : plan.operands) {
    if (next.also == extra::region_pointer && each.whole && each.mode != access_mode::read) {
      pointers = regions_[each.index]->handle.allocator();
      owner = plan_.regions[each.index].owner;
    }
  }

  // Scratch memory changes no result, so the model need not know whether it was refused.
  const auto body = [&next, work = plan.work, until, pointers, owner](task& running) {
    until.wait();
    void* scratch = nullptr;
    try {
      if (pointers || next.also == extra::temporary)
        scratch = pointers ? pointers->allocate(tiny_bytes) : running.temporary(tiny_bytes);
    } catch (const error& why) {
      expect_refusal(why);
    }
    if (scratch != nullptr)
      work.driver->fill(running.native_stream(), scratch, byte_of(owner, 0), tiny_bytes);
    work.launch(running.native_stream());
    if (pointers)
      pointers->deallocate(scratch);
    if (next.end == ending::throws)
      throw planted_failure{};
  };
  if (!next.variant)
    return note(std::move(noted), on.submit(options, body, plan.accesses));
  noted.outcome = outcome_of([&] { on.run(options, body, plan.accesses); });
  note(std::move(noted), {});
}

void client::touch_held(const step& next) {
  const open_region* held = held_region(next);
  if (held == nullptr)
    return;
  const access_mode mode =
      held->held_for == access_mode::read ? access_mode::read : access_mode::write;
  task_plan plan{{&stage_.driver}};

  if (!plan_.adopts || !next.variant) {
    settle();
    for (item* each : members_of(*held))
      plan_work(next, *each, mode, plan);
    const mark done = stage_.streams[next.stream].submit(
        [work = plan.work](task& running) { work.launch(running.native_stream()); });
    note({.touches = plan.touches, .declared = false}, done);
    return done.sync().get();
  }

  // The hold may be dropped while this work is queued, and must then outlast it.
  const std::vector<item*> members = members_of(*held);
  if (members.empty() || !members[next.shape % members.size()]->real())
    return;
  item& target = *members[next.shape % members.size()];
  const stream& adopted = stage_.streams[0];
  plan_work(next, target, mode, plan);
  const auto launch_directly = [&] {
    adopted.record(access_to(target.real(), mode));
    stage_.driver.choose(plan_.where.index);
    plan.work.launch(adopted.native());
  };
  note({.touches = plan.touches, .outcome = outcome_of(launch_directly)}, {});
}

void client::capture(const step& next) {
  if (!stage_.driver.has_graphs() || (plan_.adopts && next.stream == 0))
    return;
  const task_plan plan = plan_task(next);
  captured_graph& made = graphs_.at(next.shape % graphs_.size());
  drop_graph(made);
  const auto body = [work = plan.work](task& running) { work.launch(running.native_stream()); };
  if (std::ranges::any_of(plan.touches, [](const touch& each) { return each.target->too_large; }))
    return;
  future<graph> answer = stage_.streams[next.stream].capture({}, body, plan.accesses);
  if (!granted(next, answer))
    return;
  made = {answer.get(), plan.touches, plan.operands};
  for (const touch& each : plan.touches)
    slots_[each.target->slot]->was_captured = true;
}

void client::launch(const step& next) {
  const captured_graph* chosen = &graphs_.at(next.shape % graphs_.size());
  if (!chosen->handle)
    chosen = &graphs_.at((next.shape + 1) % graphs_.size());
  if (!chosen->handle)
    return;

  // It does no work on what its regions have gained since the capture, but it does declare that.
  command noted{.touches = chosen->touches, .excused = excuses_for(chosen->operands)};
  for (const operand& each : chosen->operands)
    if (each.whole)
      for (const item* member : members_of(*regions_[each.index]))
        if (std::ranges::count(noted.touches, member->model, &touch::target) == 0)
          noted.touches.push_back({member->model, each.mode});
  note(std::move(noted), stage_.streams[next.stream].launch(chosen->handle));
}

void client::drop_graph(captured_graph& gone) {
  retire(gone.pages);
  gone = {};
}

// A graph keeps the buffers that it declares, but not those of a region that it declares.
void client::drop_graphs_over(std::size_t slot, bool declared_too) {
  for (captured_graph& each : graphs_) {
    const auto declares = [slot](const operand& one) { return !one.whole && one.index == slot; };
    if (std::ranges::count(each.touches, slots_[slot]->model, &touch::target) != 0 &&
        (declared_too || std::ranges::none_of(each.operands, declares)))
      drop_graph(each);
  }
}

} // namespace troupe::model::paging
