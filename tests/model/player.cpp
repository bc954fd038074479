// Taking a thread's steps in turn, and checking the answers.

#include "tests/model/player.hpp"

#include "tests/doubles/sim/control.hpp"
#include "tests/support/gate.hpp"

namespace troupe::model {
namespace {

std::uint64_t cause_of(const error& seen) {
  try {
    if (seen.cause())
      std::rethrow_exception(seen.cause());
    return skipped_bit;
  } catch (const planted_failure& planted) {
    return planted.bit;
  } catch (const std::exception&) {
    return 0;
  }
}

std::string name_of(std::size_t thread, std::size_t position) {
  return "step " + std::to_string(thread) + '.' + std::to_string(position) + ": ";
}

} // namespace

std::optional<std::string> mismatch(const error* seen, verdict expected) {
  if (seen == nullptr && !expected.code)
    return std::nullopt;
  const std::string wanted = expected.code ? make_error_code(*expected.code).message() : "success";
  if (seen == nullptr)
    return "expected " + wanted + ", but it succeeded";
  if (!expected.code || seen->code() != *expected.code)
    return "expected " + wanted + ", but got: " + seen->what();
  if ((cause_of(*seen) & expected.causes) == 0)
    return std::string{"it names the wrong first cause: "} + seen->what();
  return std::nullopt;
}

player::player(scene& shared, std::size_t thread, std::atomic<std::size_t>& position)
    : scene_(shared), thread_(thread), position_(position), streams_(shared.streams),
      slots_(shared.shared_slots), reservations_(shared.devices.size()),
      plans_(shared.devices.size()) {}

void player::run() {
  try {
    for (const step& next : scene_.plan.threads[thread_]) {
      take(next);
      position_.fetch_add(1, std::memory_order_relaxed);
      scene_.watch.note_progress();
    }
    // Whatever is left is read back, so that no write goes unchecked.
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      const auto& streams = scene_.plan.streams;
      const auto on =
          std::ranges::find(streams, scene_.plan.slots[index].device, &stream_plan::device);
      take({.what = operation::download,
            .stream = static_cast<std::size_t>(on - streams.begin()),
            .source = index});
    }
  } catch (const std::exception& thrown) {
    fail(name_of(thread_, position_) + thrown.what());
  }
}

void player::take(const step& next) {
  const auto missing = [this](std::size_t index) { return index != none && !slots_[index]; };
  const bool makes_target = next.what == operation::allocate || next.what == operation::request ||
                            next.what == operation::reserve || next.what == operation::swap ||
                            next.what == operation::plan || next.births;
  if (missing(next.source) || (missing(next.target) && !makes_target))
    return;

  switch (next.what) {
  case operation::allocate:
    return allocate(next);
  case operation::request:
  case operation::reserve:
  case operation::amend:
    return ask(next);
  case operation::set_limit:
    return set_limit(next);
  case operation::watch:
    return watch_pressure(next);
  case operation::claim:
    return claim(next);
  case operation::drop:
    slots_[next.target] = {};
    return;
  case operation::swap: // Not what one of this thread's graphs may still touch.
    if (slots_[next.target].model.use_count() <= 1)
      scene_.swap(next.target, slots_[next.target]);
    return;
  case operation::fill:
  case operation::upload:
  case operation::copy:
    return transfer(next);
  case operation::download:
    return download(next);
  case operation::task:
    return run_task(next);
  case operation::use:
    return use_lane(next);
  case operation::gather:
    return gather(next);
  case operation::inspect:
    return inspect(next);
  case operation::capture:
    return capture(next);
  case operation::launch:
    return launch(next);
  case operation::drop_graph:
    graphs_.at(next.graph) = {};
    return;
  case operation::await_mark:
    if (!commands_.empty())
      check(commands_.back());
    return;
  case operation::sync:
    return sync(next);
  case operation::trim: {
    const stream& on = streams_[next.stream].handle;
    future<std::size_t> trimmed = next.variant ? on.trim() : on.device().trim();
    if (next.waits == patience::endless)
      trimmed.get();
    return;
  }
  case operation::drain:
    streams_[next.stream].handle.device().drain();
    return;
  case operation::reopen:
    return reopen(next);
  case operation::hold:
  case operation::stall:
  case operation::pause:
    return hold_back(next);
  case operation::catch_up: {
    const stream& on = streams_[next.stream].handle;
    with_room(on, [&] { on.run([](task&) {}); });
    return;
  }
  case operation::overtake:
    return overtake(next);
  case operation::visit:
    return visit(next);
  case operation::forget:
    return forget(next);
  case operation::plan:
    return allocate_planned(next);
  case operation::resize: {
    const stream& on = streams_[next.stream].handle;
    with_room(on, [&] { on.set_fast_memory(next.value % 4 == 0 ? 0 : 2 * next.bytes); });
    return;
  }
  case operation::release:
    scene_.watch.release_one();
    return;
  }
}

void player::sync(const step& next) {
  const open_stream& on = streams_[next.stream];
  (next.variant ? on.handle.device().sync() : on.handle.sync()).get();
  for (const promised_command& earlier : commands_)
    if (earlier.stream == on.id && !earlier.done.finished())
      throw std::logic_error{name_of(thread_, earlier.position) + "unfinished after a sync"};
}

void player::hold_back(const step& next) {
  const stream& on = streams_[next.stream].handle;
  if (next.what == operation::pause) {
    sim::pause();
    scene_.watch.add_hold(sim::resume);
  } else if (void* native = on.native(); native != nullptr && next.what == operation::hold) {
    sim::hold(native);
    scene_.watch.add_hold([native] { sim::release(native); });
  } else {
    const testing::gate until;
    with_room(on, [&] { on.submit([until](task&) { until.wait(); }); });
    scene_.watch.add_hold([until] { until.open(); });
  }
}

// The supervisor does not know of this gate, so a wait that covers too much hangs.
void player::overtake(const step& next) {
  const open_stream& first = streams_[next.stream];
  const stream& second = streams_[(next.stream + 1) % streams_.size()].handle;
  if (first.handle == second)
    return;
  for (const device& each : scene_.devices)
    each.sync().get();
  for (const device& each : scene_.devices)
    each.trim().get();

  hold_back({.what = operation::hold, .stream = next.stream});
  const mark needed = first.handle.submit([](task&) {});
  const testing::gate until;
  first.handle.submit([until, &driver = backend_of(first.where)](task& running) {
    driver.call(running.native_stream(), [until] { until.wait(); });
  });
  if (backend_of(first.where).runs_ahead())
    first.handle.run([](task&) {});
  second.wait(needed).sync().get();
  if (!needed.finished())
    throw std::logic_error{"a wait ended before the command that it was for"};
  until.open();
}

void player::reopen(const step& next) {
  const stream_plan& wanted = scene_.plan.streams[next.stream];
  open_stream& replaced = streams_[next.stream];
  if (wanted.adopted && next.variant) {
    scene_.rebind(replaced);
  } else {
    replaced.handle.close();
    replaced = scene_.open(wanted);
  }
  scene_.collect_closed_streams(false);
}

void player::expect(const step& next, const mark& done, verdict expected) {
  commands_.push_back({position_, streams_[next.stream].id, done, expected});
}

void player::check(const promised_command& promised) const {
  const future<void> ended = promised.done.sync();
  ended.wait();
  if (const auto wrong = mismatch(ended.error(), promised.expected))
    fail(name_of(thread_, promised.position) + *wrong);
  if (!promised.done.finished())
    fail(name_of(thread_, promised.position) + "its mark is unfinished after its own sync");
}

void player::release_handles() {
  slots_.clear();
  graphs_ = {};
  plans_.clear();
  reservations_.clear();
  pressure_ = {};
  streams_.clear();
  for (request& open : std::exchange(requests_, {})) {
    ++*unanswered_;
    open.charged.handle = {};
    const auto on_answer = [this, left = unanswered_, asked = open.asked,
                            charged = open.charged](auto answer) {
      const error* why = answer.error();
      // A growth does not keep its reservation open.
      if (why != nullptr && (asked->what != operation::amend || why->code() != errc::cancelled))
        check_refusal(*asked, charged, *why);
      answer = {};
      --*left;
      left->notify_all();
    };
    std::visit([&](auto& answer) { answer.then(on_answer); }, open.answer);
  }
}

void player::check_answers() {
  for (const promised_command& each : commands_)
    check(each);
  for (promised_download& each : downloads_) {
    each.seen.wait();
    auto wrong = mismatch(each.seen.error(), each.expected);
    if (!wrong && !each.expected.code) {
      const std::vector<std::uint8_t> seen = each.seen.get();
      wrong = seen.size() != each.count ? "it has the wrong length" : each.bytes.mismatch(seen);
      if (each.forbidden && std::ranges::count(seen, *each.forbidden) != 0)
        wrong = "one tenant sees another's bytes";
    }
    if (wrong)
      fail(name_of(thread_, each.position) + "in a download, " + *wrong);
  }
  while (const int left = *unanswered_)
    unanswered_->wait(left);
}

void player::expect_answered() const {
  const auto is_ready = [](const auto& answer) { return answer.ready(); };
  const bool answered = (!pressure_.valid() || pressure_.ready()) &&
                        std::ranges::all_of(commands_, &mark::finished, &promised_command::done) &&
                        std::ranges::all_of(downloads_, is_ready, &promised_download::seen) &&
                        std::ranges::all_of(requests_, [&](const request& each) {
                          return std::visit(is_ready, each.answer);
                        });
  if (!answered)
    fail("a command or a request has no answer after the shutdown");
}

} // namespace troupe::model
