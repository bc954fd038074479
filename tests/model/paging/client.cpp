// Taking a client's steps in turn, and what all kinds of step share.

#include "tests/model/paging/client.hpp"

#include "tests/doubles/sim/control.hpp"
#include "tests/support/gate.hpp"

#include <algorithm>

namespace troupe::model::paging {
namespace {

constexpr std::size_t most_sights = 4096;

} // namespace

client::client(const stage& shared, std::size_t number, std::atomic<std::size_t>& position)
    : stage_(shared), plan_(shared.plan), number_(number), position_(position),
      slots_(plan_.slots.size()) {
  for (std::size_t index = 0; index < plan_.regions.size(); ++index)
    regions_.push_back(open(index));
  if (plan_.where.on_host()) {
    sights_on_cpu_.resize(most_sights);
    unused_sights_ = sights_on_cpu_;
  } else {
    pinned_sights_ = stage_.dev.allocate_pinned(most_sights * sizeof(cell));
    unused_sights_ = {static_cast<cell*>(pinned_sights_.data()), most_sights};
  }
}

void client::run() {
  try {
    for (const step& next : plan_.clients[number_]) {
      take(next);
      stage_.check_limits();
      position_.fetch_add(1, std::memory_order_relaxed);
      stage_.watch.note_progress();
    }
    if (!plan_.abrupt)
      settle();
  } catch (const std::exception& thrown) {
    fail(step_name() + thrown.what());
  }
}

void client::take(const step& next) {
  const auto missing = [this](const operand& each) { return !each.whole && !slots_[each.index]; };
  if (next.what != operation::renew && std::ranges::any_of(next.operands, missing))
    return;

  switch (next.what) {
  case operation::renew:
    return renew(next);
  case operation::drop:
    return drop(next.operands[0].index);
  case operation::commit:
    return commit(next);
  case operation::decommit:
    return decommit(next);
  case operation::task:
    return run_task(next);
  case operation::fill:
  case operation::upload:
    return fill_or_upload(next);
  case operation::copy:
    return copy(next);
  case operation::download:
    return download(next);
  case operation::capture:
    return capture(next);
  case operation::launch:
    return launch(next);
  case operation::evict:
    return evict(next);
  case operation::restore:
    return restore(next);
  case operation::hold:
    return hold(next);
  case operation::touch_held:
    return touch_held(next);
  case operation::let_go:
    if (open_region* held = held_region(next))
      let_go(*held);
    return;
  case operation::reopen:
    return reopen(next);
  case operation::squeeze:
    return squeeze(next);
  case operation::flood:
    return flood(next);
  case operation::lower_limit:
    return stage_.lower_limit(owner_of(next), next.bytes);
  case operation::stall:
  case operation::pause:
    return hold_back(next);
  case operation::settle:
    return settle();
  case operation::trim:
    stage_.dev.trim();
    return;
  }
}

void client::settle() {
  for (const stream& each : stage_.streams)
    each.sync().get();
  for (const auto& check_answer : std::exchange(requests_, {}))
    check_answer();
  for (const auto& each : regions_)
    each->restoring = false;
  retired_.clear();
}

void client::hold_back(const step& next) {
  const stream& on = stage_.streams[next.stream];
  if (void* native = on.native(); native == nullptr) {
    const testing::gate until;
    on.submit([until](task&) { until.wait(); });
    stage_.watch.add_hold([until] { until.open(); });
  } else if (next.what == operation::pause) {
    sim::pause();
    stage_.watch.add_hold(sim::resume);
  } else {
    sim::hold(native);
    stage_.watch.add_hold([native] { sim::release(native); });
  }
}

std::size_t client::judge() {
  history_.judge();
  return history_.commands_run();
}

void client::await_answers() {
  history_.await();
  for (const auto& check_answer : requests_) {
    try {
      check_answer();
    } catch (const error& why) {
      if (why.code() != errc::shut_down)
        throw;
    }
  }
}

std::string client::step_name() const {
  return "step " + std::to_string(number_) + '.' + std::to_string(position_) + ": ";
}

wait_options client::options_of(const step& next) {
  wait_options options{.priority = next.priority};
  if (next.waits != patience::endless)
    options.timeout = std::chrono::microseconds{next.waits == patience::brief ? 200 : 0};
  return options;
}

bool client::is_excused(const step& asked, const error& why) const {
  if (why.code() == errc::timed_out)
    return asked.waits != patience::endless;
  return plan_.overcommits &&
         (why.code() == errc::out_of_memory || why.code() == errc::over_budget);
}

void client::expect_refusal(const error& why) {
  if (why.code() != errc::out_of_memory && why.code() != errc::over_budget &&
      why.code() != errc::would_block && why.code() != errc::shut_down)
    fail(std::string{"memory was refused for no good reason: "} + why.what());
}

cell* client::new_sight() {
  if (unused_sights_.empty())
    fail("the script looks at more cells than the test has room for");
  return std::exchange(unused_sights_, unused_sights_.subspan(1)).data();
}

std::size_t client::pages_needed(const item& target) const {
  return target.home && !target.model->too_large ? plan_.pages_for(target.size) : 0;
}

access client::access_to(buffer& target, access_mode mode, range part) {
  return typed_access<std::byte>{target, mode, part};
}

void client::note(command submitted, const mark& done) {
  submitted.name = step_name();
  if (plan_.overcommits && submitted.declared)
    submitted.excused.insert(submitted.excused.end(), {errc::out_of_memory, errc::over_budget});
  if (!submitted.outcome) {
    submitted.outcome = [done] {
      const future<void> ended = done.sync();
      ended.wait();
      return ended.error() != nullptr ? std::optional{*ended.error()} : std::nullopt;
    };
  }
  history_.add(std::move(submitted));
}

} // namespace troupe::model::paging
