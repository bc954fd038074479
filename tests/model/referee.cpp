// The rounds of a contest, and what must happen between them.

#include "tests/model/referee.hpp"

#include "tests/doubles/sim/control.hpp"
#include "tests/model/scene.hpp"

#include <algorithm>
#include <thread>

namespace troupe::model {
namespace {

using namespace std::chrono_literals;

/// What is due has not happened if it takes so many looks, which is over 20 s.
constexpr auto look_every = 50us;
constexpr int looks_until_hung = 400'000;

config settings_for(const contest& plan) {
  config settings{.limit = plan.limit_bytes,
                  .release_threshold = plan.release_threshold,
                  .hold_back_time = plan.hold_back_time,
                  .shortcut = plan.shortcut,
                  .virtual_memory = plan.virtual_memory,
                  .caching = plan.caching};
  backend_of(plan.where).install(plan.seed, settings);
  settings.log_sink = [](log_level, std::string_view message) {
    if (!is_stall_warning(message))
      fail("troupe logged: " + std::string{message});
  };
  return settings;
}

} // namespace

referee::referee(const contest& plan, supervisor& watch)
    : plan_(plan), watch_(watch), rt_(settings_for(plan)), device_(rt_.device(plan.where)),
      streams_(plan.stream_count), hands_(plan.thread_count),
      ledger_(plan, device_.properties().virtual_memory, [this] { return device_.stats(); }) {
  std::ranges::generate(streams_, [this] { return device_.make_stream(); });
  for (const tenant_terms& each : plan.tenants)
    tenants_.push_back(device_.make_budget('t' + std::to_string(tenants_.size()), each.limit_bytes,
                                           {.guaranteed = each.share_bytes}));
}

void referee::run() {
  try {
    for (const round& next : plan_.rounds) {
      play(next);
      settle(next.ends_idle && !held_);
      ++round_;
      watch_.note_progress();
    }
    wind_up();
    expect_nothing_left();
  } catch (const std::exception& thrown) {
    complain(thrown.what());
  }
  rt_.shutdown();
}

void referee::complain(const std::string& what) {
  const std::lock_guard held{mutex_};
  fail(position() + ": " + what + ledger_.describe() +
       (last_refusal_.empty() ? "" : "\n  the last refusal: " + last_refusal_));
}

void referee::play(const round& next) {
  std::vector<std::size_t> movers;
  for (std::size_t thread = 0; thread < hands_.size(); ++thread)
    if (!next.threads[thread].empty())
      movers.push_back(thread);
  const std::vector<move>& first = next.threads[movers.front()];
  ledger_.begin_round(movers.size() == 1 && first.size() == 1 && first[0].what != action::empty &&
                      first[0].what != action::grow_all && first[0].what != action::end);

  const auto make_moves = [&](std::size_t thread) {
    try {
      for (const move& each : next.threads[thread])
        make(hands_[thread], each);
    } catch (const std::exception& thrown) {
      complain(thrown.what());
    }
  };
  std::vector<std::jthread> others;
  for (const std::size_t thread : std::span{movers}.subspan(1))
    others.emplace_back(make_moves, thread);
  make_moves(movers.front());
}

/// Returns when the device actor has heard of all that went before, and of what that led it to do.
void referee::catch_up() const {
  for (int count = 0; count < 2; ++count)
    (void)streams_[0].try_allocate(SIZE_MAX);
}

// Any message could make up for a lost wake-up, so none is sent until nothing is due.
void referee::settle(bool until_idle) {
  await_due(false);
  catch_up();
  await_due(false);
  if (until_idle) {
    do {
      device_.sync().get();
      device_.drain().get();
      catch_up();
    } while (collect());
    ledger_.note_idle();
    await_due(true);
  }
  ledger_.next_turn();

  const std::size_t taken = plan_.where.on_host() ? 0 : sim::in_use(plan_.where.index).device_bytes;
  if (std::max(device_.stats().peak_reserved_bytes, taken) > plan_.limit_bytes)
    complain("the device has passed its limit");
}

void referee::await_due(bool exact_stats) {
  await([&] {
    collect();
    std::optional<std::string> due = ledger_.answer_due();
    if (!due && pressure_.valid() && ledger_.is_pressure_due())
      due = "word of pressure is due";
    return !due && exact_stats ? wrong_stats() : due;
  });
}

/// Looks until `due` names nothing more.
void referee::await(const std::function<std::optional<std::string>()>& due) {
  for (int looks = 0; const auto what = due(); ++looks) {
    if (looks == looks_until_hung)
      complain("nothing happens, though " + *what);
    watch_.note_progress();
    std::this_thread::sleep_for(look_every);
  }
}

/// Returns whether there were any answers.
bool referee::collect() {
  std::vector<ledger::answer> answers;
  const auto held_pair = [](std::vector<buffer> both, std::size_t tenant) {
    return held_buffer{std::move(both.at(0)), tenant, none, std::move(both.at(1))};
  };
  const auto take = [&]<class Value>(hand& own, id number, future<Value>& answer) {
    if (!answer.ready())
      return false;
    const error* why = answer.error();
    answers.push_back({number, why != nullptr ? why->code() : std::error_code{}});
    const ledger::request& asked = ledger_.request_at(number);
    if (why != nullptr) {
      last_refusal_ = why->what();
      return true;
    }
    if constexpr (std::is_same_v<Value, buffer>)
      own.buffers.emplace(number, held_buffer{answer.get(), asked.tenant, asked.reservation});
    if constexpr (std::is_same_v<Value, budget>)
      own.reservations.emplace(number, answer.get());
    if constexpr (std::is_same_v<Value, std::vector<buffer>>)
      own.buffers.emplace(number, held_pair(answer.get(), asked.tenant));
    return true;
  };

  // One that was not ready at first may have been answered before another that was.
  for (std::size_t before = none; std::exchange(before, answers.size()) != answers.size();)
    for (hand& own : hands_)
      for (auto each = own.requests.begin(); each != own.requests.end();)
        each =
            std::visit([&](auto& answer) { return take(own, each->first, answer); }, each->second)
                ? own.requests.erase(each)
                : std::next(each);
  take_pressure();
  ledger_.take_all(answers);
  return !answers.empty();
}

void referee::take_pressure() {
  if (!pressure_.valid() || !pressure_.ready())
    return;
  const memory_pressure news = pressure_.get();
  const auto tenant = std::ranges::find(tenants_, news.budget);
  if (news.budget && tenant == tenants_.end())
    complain("word of pressure names a budget that is no tenant's");
  ledger_.take_pressure(news.budget ? static_cast<std::size_t>(tenant - tenants_.begin()) : none,
                        news.bytes_short, news.over_budget);
}

std::optional<std::string> referee::wrong_stats() const {
  std::optional<std::string> found;
  const auto compare = [&](const std::string& what, std::size_t seen, std::size_t expected) {
    if (seen != expected)
      found = what + " should be " + std::to_string(expected) + ", and is " + std::to_string(seen);
  };
  std::size_t live = 0;
  std::size_t promised = 0;
  std::size_t waiters = 0;
  for (const hand& own : hands_) {
    waiters += own.requests.size();
    for (const auto& [number, each] : own.reservations) {
      compare("the size of reservation " + std::to_string(number), each.stats().limit_bytes,
              ledger_.at(number).bytes);
      promised += ledger_.at(number).bytes;
    }
    for (const auto& [number, each] : own.buffers) {
      live += each.real.size() + each.companion.size();
      promised -= own.reservations.contains(each.reservation) ? each.real.size() : 0;
    }
  }
  for (std::size_t index = 0; index < tenants_.size(); ++index)
    compare(tenants_[index].name() + "'s used_bytes", tenants_[index].stats().used_bytes,
            ledger_.used_bytes(index));
  const device_stats now = device_.stats();
  compare("live_bytes", now.live_bytes, live);
  compare("promised_bytes", now.promised_bytes, promised);
  compare("waiters", now.waiters, waiters);
  return found;
}

// As the memory comes back piece by piece, every request must get its answer.
void referee::wind_up() {
  const auto alone = [this](const auto& call) {
    ledger_.begin_round(false);
    call();
    settle(false);
  };
  const auto empty_hands = [&] {
    for (bool found = true; std::exchange(found, false);) {
      for (hand& own : hands_) {
        found = found || !own.buffers.empty() || !own.reservations.empty();
        if (!own.buffers.empty())
          alone([&] { drop(own, own.buffers.begin()->first); });
        else if (!own.reservations.empty())
          alone([&] { end(own, own.reservations.begin()->first); });
      }
    }
  };
  alone([this] { release(); });
  empty_hands();
  for (std::size_t tenant = 0; tenant < tenants_.size(); ++tenant)
    alone([&] { set_limit(tenant, {tenants_[tenant].stats().limit_bytes, 0}); });
  empty_hands();
  settle(true);
  for (hand& own : hands_) {
    if (!own.requests.empty())
      complain("a request is still waiting on an empty device");
    check_visits(own);
  }
}

// No future says when the reaper has freed what was given back before the trim.
void referee::expect_nothing_left() {
  await([this]() -> std::optional<std::string> {
    device_.trim().get();
    if (const device_stats now = device_.stats(); now.reserved_bytes + now.guaranteed_bytes != 0)
      return "all has been dropped, and the device keeps " + std::to_string(now.reserved_bytes);
    return std::nullopt;
  });
}

} // namespace troupe::model
