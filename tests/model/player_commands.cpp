// The steps that put work on a stream.

#include "tests/model/player.hpp"

#include <chrono>

namespace troupe::model {
namespace {

constexpr std::size_t most_transferred = 16 * kib;

/// Cuts a step's `shape` into places and lengths. A third of the time it takes all that it can.
effect effect_of(const step& next, const shadow& target, const shadow* source) {
  std::minstd_rand random{next.shape};
  const bool all = next.shape % 3 == 0;
  std::size_t most = source != nullptr ? std::min(target.body, source->body) : target.body;
  if (next.what == operation::upload || next.what == operation::download)
    most = std::min(most, most_transferred);
  const std::size_t count = all ? most : 1 + random() % most;
  const range part{random() % (target.body - count + 1), count};

  effect work{.value = next.value};
  (source != nullptr ? work.copied : work.filled) = part;
  if (source != nullptr)
    work.from = random() % (source->body - count + 1);
  if (next.mode == access_mode::overwrite)
    work.filled = {0, target.body};
  return work;
}

/// A task's work, for whoever launches it.
struct kernel {
  /// With no task, the host launches it on an adopted stream.
  void launch(task* running, const stream& on) const {
    void* native = running != nullptr ? running->native_stream() : on.native();
    driver->fill(native, to + work.filled.offset, work.value, work.filled.count);
    if (from == nullptr)
      return;

    const allocator pointers = running != nullptr ? running->allocator() : on.allocator();
    const std::size_t bytes = std::max(asked->bytes, work.copied.count);
    buffer owned;
    void* scratch = lent;
    try {
      if (asked->via == route::temporary)
        scratch = running->temporary(bytes);
      else if (asked->via == route::workspace)
        scratch = running->workspace(bytes);
      else if (asked->via == route::inner_pointer)
        scratch = pointers.allocate(bytes);
      else if (asked->via == route::inner_buffer)
        scratch = (owned = on.allocate(bytes)).data();
    } catch (const error& why) {
      shared->check_refusal(why, asked->charged != charged_to::nobody);
    }

    // Without scratch memory the result is the same, so the model need not know of a refusal.
    const void* last_stop = from + work.from;
    if (scratch != nullptr) {
      driver->fill(native, scratch, 0xEE, driver->has_streams() ? bytes : work.copied.count);
      driver->copy(native, scratch, std::exchange(last_stop, scratch), work.copied.count);
    }
    driver->copy(native, to + work.copied.offset, last_stop, work.copied.count);
    if (asked->via == route::inner_pointer)
      pointers.deallocate(scratch);
  }

  const scene* shared;
  const step* asked;
  const backend* driver;
  effect work{};
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  void* lent = nullptr; ///< Scratch memory that the host allocated.
  std::shared_ptr<int> token = shared->closure_token;
};

/// A task or a capture, worked out from its step. If it births its target, it is finished inside.
struct task_plan {
  task_plan(const scene& shared, const step& next, const open_stream& on, std::vector<slot>& slots)
      : work{&shared, &next, &backend_of(on.where)}, target(slots[next.target]) {
    if (next.source != none) {
      source = slots[next.source].model;
      accesses.push_back(read(*slots[next.source].real));
      work.from = static_cast<std::byte*>(accesses.back().data());
    }
    if (next.births)
      target = {};
    else
      accesses.push_back(next.mode == access_mode::write ? write(*target.real)
                                                         : overwrite(*target.real));
    if (target)
      aim();
  }

  void aim() {
    work.work = effect_of(*work.asked, *target.model, source.get());
    work.to = static_cast<std::byte*>(target.real->data());
  }

  /// Launches the work while the thread that made this waits.
  void launch_now(task* running, const stream& on) {
    const step& next = *work.asked;
    if (next.births) {
      try {
        target = work.shared->track(on.allocate(next.bytes), next.bytes, nullptr);
      } catch (const error& why) {
        return work.shared->check_refusal(why, next.charged != charged_to::nobody);
      }
      aim();
    }
    work.launch(running, on);
  }

  kernel work;
  slot& target;
  std::shared_ptr<shadow> source;
  std::vector<access> accesses;
};

verdict own_verdict(const step& next) {
  switch (next.end) {
  case ending::throws:
    return {errc::task_failed, std::uint64_t{1} << next.shape % 63};
  case ending::stopped:
    return {errc::cancelled, skipped_bit};
  case ending::past_deadline:
    return {errc::timed_out, skipped_bit};
  default:
    return {};
  }
}

/// Calls `blocking`, and gives what it throws in the form that a mark would.
template <class Fn>
std::optional<error> failure_of(Fn blocking) {
  try {
    blocking();
    return std::nullopt;
  } catch (const error& why) {
    return why;
  } catch (const planted_failure& planted) {
    return error{errc::task_failed, planted.what(), std::current_exception()};
  }
}

void require(const std::optional<error>& seen, verdict expected) {
  if (const auto wrong = mismatch(seen ? &*seen : nullptr, expected))
    throw std::logic_error{*wrong};
}

} // namespace

// The model has one failure for a whole buffer, so only sound ones are wrapped.
std::shared_ptr<buffer> player::way_to(const step& next, const slot& reached,
                                       std::size_t bytes) const {
  const place where = reached.real->place();
  if (!next.wraps || where.pinned || reached.model->causes != 0 || next.what == operation::copy)
    return reached.real;
  return std::make_shared<buffer>(scene_.rt.device(where).wrap(reached.real->data(), bytes));
}

void player::transfer(const step& next) {
  const open_stream& on = streams_[next.stream];
  shadow& target = *slots_[next.target].model;
  const shadow* source = next.source != none ? slots_[next.source].model.get() : nullptr;
  effect work = effect_of(next, target, source);
  const bool whole = next.what == operation::fill && next.variant && target.body == target.tail();
  if (whole)
    work.filled = {0, target.size};

  // An overwrite of a part is a write.
  const range part = source != nullptr ? work.copied : work.filled;
  const auto real = way_to(next, slots_[next.target], part.offset + part.count);
  const access to = whole || next.value % 2 == 0 ? overwrite(*real, part) : write(*real, part);
  const mark done = with_room(on.handle, [&] {
    if (next.what == operation::fill)
      return on.handle.fill(to, next.value);
    if (next.what == operation::copy)
      return on.handle.copy(to, read(*slots_[next.source].real, {work.from, part.count}));
    std::vector<std::uint8_t> data(part.count, next.value);
    return next.variant ? on.handle.upload(to, std::move(data)) : on.handle.upload(to, data);
  });
  expect(next, done,
         apply(work, target, whole ? access_mode::overwrite : access_mode::write, source));
  target.lanes = {};
}

void player::download(const step& next) {
  const stream& on = streams_[next.stream].handle;
  const slot& source = slots_[next.source];
  const range part = next.variant ? range{source.model->tail(), tail_bytes}
                                  : effect_of(next, *source.model, nullptr).filled;
  const auto real = way_to(next, source, part.offset + part.count);
  if (!scene_.plan.slots[next.source].shared)
    source.model->lanes = {};
  downloads_.push_back({position_,
                        with_room(on, [&] { return on.download(read<std::uint8_t>(*real, part)); }),
                        part.count, source.model->bytes.slice(part.offset, part.count),
                        verdict_of_reading(*source.model)});
}

void player::use_lane(const step& next) {
  const open_stream& on = streams_[next.stream];
  shadow& target = *slots_[next.target].model;
  const std::size_t index = next.shape % lane_count;
  const range part{target.tail() + index * lane_bytes, lane_bytes};
  const auto real = way_to(next, slots_[next.target], part.offset + part.count);
  const access to = use(*real, part);

  shadow::lane& lane = target.lanes.at(index);
  if (lane.stream != 0 && lane.stream != on.id)
    expect(next, with_room(on.handle, [&] { return on.handle.wait(lane.last); }), {});
  if (next.by == launcher::direct) {
    if (lane.stream != 0)
      with_room(on.handle, [&] { on.handle.run([](task&) {}); });
    with_room(on.handle, [&] { on.handle.record(to); });
    backend_of(on.where).choose(on.where.index);
    backend_of(on.where).fill(on.handle.native(), to.data(), next.value, lane_bytes);
  }
  lane = {on.id, with_room(on.handle, [&] {
            return next.by == launcher::direct ? on.handle.wait({})
                                               : on.handle.fill(to, next.value);
          })};
  expect(next, lane.last, {});
  target.bytes.fill(part.offset, part.count, next.value);
}

void player::gather(const step& next) {
  const open_stream& on = streams_[next.stream];
  shadow& target = *slots_[next.target].model;
  const auto body = [&driver = backend_of(on.where)](task& running, view<std::byte> all) {
    driver.copy(running.native_stream(), all.data(), all.last(tail_bytes).data(), tail_bytes);
  };
  const mark done = with_room(
      on.handle, [&] { return on.handle.submit(body, write(*slots_[next.target].real)); });
  expect(next, done,
         apply({.from = target.tail(), .copied = {0, tail_bytes}}, target, access_mode::write,
               &target));
  target.lanes = {};
}

void player::run_task(const step& next) {
  const open_stream& open = streams_[next.stream];
  const stream& on = open.handle;
  task_plan plan{scene_, next, open, slots_};
  const verdict own = own_verdict(next);
  const auto outcome = [&] {
    return plan.target
               ? apply(plan.work.work, *plan.target.model, next.mode, plan.source.get(), own)
           : plan.source ? verdict_of_reading(*plan.source)
                         : verdict{};
  };
  const auto end = [own] {
    if (own.code == errc::task_failed)
      throw planted_failure{own.causes};
  };

  if (next.via == route::outer_pointer) {
    const std::size_t bytes = std::max(next.bytes, plan.work.work.copied.count);
    if (const auto why = failure_of([&] { plan.work.lent = on.allocator().allocate(bytes); }))
      scene_.check_refusal(*why, false);
  }

  // Another task sets the token, so that the stream's order decides whether that is in time.
  const std::stop_source stopper;
  const std::stop_token stop = stopper.get_token();
  const auto stop_in_turn = [&] {
    with_room(on, [&] { on.submit([stopper](task&) { stopper.request_stop(); }); });
  };
  const tenant* charged = tenant_of(next);
  task_options options{.budget = charged != nullptr ? &charged->handle : nullptr,
                       .stop = next.end != ending::succeeds ? &stop : nullptr};
  if (next.end == ending::past_deadline)
    options.deadline = std::chrono::steady_clock::now() - std::chrono::seconds{1};
  if (next.end == ending::stopped)
    stop_in_turn();

  if (next.by == launcher::submit) {
    // Only a task that needs the handle keeps it, so that streams also close with work queued.
    const auto body = [work = plan.work, end,
                       kept = next.via == route::inner_buffer ? on : stream{}](task& running) {
      work.launch(&running, kept);
      end();
    };
    const mark done = with_room(on, [&] { return on.submit(options, body, plan.accesses); });
    expect(next, done, outcome());
  } else if (next.by == launcher::run) {
    const auto body = [&](task& running) {
      plan.launch_now(&running, on);
      end();
    };
    const auto seen =
        failure_of([&] { with_room(on, [&] { on.run(options, body, plan.accesses); }); });
    require(seen, outcome());
  } else {
    const auto seen = failure_of([&] {
      for (const access& each : plan.accesses)
        with_room(on, [&] { on.record(each); });
      plan.work.driver->choose(open.where.index);
      plan.launch_now(nullptr, on);
    });
    // If the source's `record` throws, nothing has been declared for the target.
    const bool source_failed = plan.source && plan.source->causes != 0;
    require(seen, source_failed ? verdict_of_reading(*plan.source) : outcome());
  }

  if (next.end == ending::stopped_too_late)
    stop_in_turn();
  on.allocator().deallocate(plan.work.lent);
}

void player::capture(const step& next) {
  const open_stream& open = streams_[next.stream];
  const stream& on = open.handle;
  const std::size_t device = scene_.plan.streams[next.stream].device;
  if (scene_.plan.streams[next.stream].adopted && open.shared)
    return;
  task_plan plan{scene_, next, open, slots_};

  // A replay may overwrite what other graphs of its pool were born with, and the host must launch
  // its own graphs while no other thread uses their pool.
  const bool alone = next.births || next.by == launcher::direct || next.value % 4 == 0;
  const graph_pool pool = alone ? graph_pool{} : scene_.pools[device];
  captured_graph made{.where = open.where};
  if (next.by == launcher::direct) {
    plan.work.driver->choose(open.where.index);
    made.handle = with_room(on, [&] {
      capture_scope scope{on, pool, plan.accesses};
      made.hosts_replay = plan.work.driver->capture(
          on.native(), [&] { on.run([&](task& running) { plan.launch_now(&running, on); }); });
      return scope.end();
    });
  } else {
    const auto body = [&, token = scene_.closure_token](task& running) {
      plan.launch_now(&running, on);
    };
    made.handle = with_room(on, [&] { return on.capture(pool, body, plan.accesses); }).get();
  }
  if (!plan.target)
    return;
  made.work = plan.work.work;
  made.mode = next.mode;
  made.target = plan.target.model;
  made.source = plan.source;
  graphs_.at(next.graph) = std::move(made);
}

void player::launch(const step& next) {
  const open_stream& open = streams_[next.stream];
  const stream& on = open.handle;
  const captured_graph& kept = graphs_.at(next.graph);
  if (!kept.handle || kept.where != open.where)
    return;
  const auto outcome = [&] { return apply(kept.work, *kept.target, kept.mode, kept.source.get()); };
  if (!kept.hosts_replay) {
    const mark done = with_room(on, [&] { return on.launch(kept.handle); });
    expect(next, done, outcome());
  } else if (scene_.plan.streams[next.stream].adopted) {
    const auto seen = failure_of([&] {
      with_room(on, [&] { on.record(kept.handle); });
      backend_of(open.where).choose(open.where.index);
      kept.hosts_replay(on.native());
    });
    require(seen, outcome());
  }
}

} // namespace troupe::model
