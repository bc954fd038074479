#include "examples/script/scheduler.hpp"

#include "examples/script/binding/function.hpp"
#include "examples/script/wakeup.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <set>

namespace script {
namespace {

// A wait looks for garbage and for a deadlock after each round.
constexpr std::chrono::milliseconds round_length{50};

// Every wake-up looks at each one that waits.
constexpr std::size_t most_coroutines = 4096;

// When no work is moving, news of the last may still be on its way between troupe's actors.
constexpr int still_rounds_in_deadlock = 10;

bool wait_one_round(const std::function<bool()>& is_done) {
  const auto end = std::chrono::steady_clock::now() + round_length;
  while (!is_done())
    if (!wakeup::instance().wait_until(end))
      return false;
  return true;
}

bool& spawned_flag(lua_State* thread) {
  return *static_cast<bool*>(lua_getextraspace(thread));
}

std::string list_of(const std::vector<std::string>& lines) {
  constexpr std::size_t most_shown = 5;
  const std::set<std::string> unique{lines.begin(), lines.end()};
  const auto end = std::ranges::next(unique.begin(), most_shown, unique.end());
  return fmt::format("{}{}", fmt::join(unique.begin(), end, ", "),
                     end != unique.end() ? " and elsewhere" : "");
}

} // namespace

/// They stay on the stack of the coroutine that returned them.
class scheduler::results final : public awaitable {
public:
  explicit results(lua_State* thread) : thread_(thread) {}

  void finish() { finished_ = true; }

  [[nodiscard]] bool is_ready() const override { return finished_ || cancelled_; }
  [[nodiscard]] bool is_from_coroutine() const override { return true; }

  bool cancel() override {
    if (is_ready())
      return false;
    cancelled_ = true;
    return true;
  }

  int take(lua_State* lua) override {
    if (cancelled_)
      throw troupe::error{troupe::errc::cancelled, "the wait was cancelled"};
    const int count = lua_gettop(thread_);
    luaL_checkstack(lua, count, "too many results");
    lua_xmove(thread_, lua, count);
    return count;
  }

private:
  lua_State* thread_;
  bool finished_ = false;
  bool cancelled_ = false;
};

bool scheduler::owns(lua_State* thread) {
  return spawned_flag(thread);
}

std::shared_ptr<awaitable> scheduler::spawn(lua_State* lua) {
  if (runnable_.size() + waiting_.size() >= most_coroutines)
    refuse(fmt::format("{} coroutines are unfinished already", most_coroutines));
  const int count = lua_gettop(lua);
  lua_State* thread = lua_newthread(lua);
  spawned_flag(thread) = true;
  if (lua_checkstack(thread, count) == 0)
    refuse("too many arguments");
  lua_insert(lua, 1);
  lua_xmove(lua, thread, count);

  auto outcome = std::make_shared<results>(thread);
  lua_pushvalue(lua, 1);
  runnable_.push_back({thread, luaL_ref(lua, LUA_REGISTRYINDEX), current_line(lua), outcome});
  return outcome;
}

std::optional<scheduler::failure> scheduler::run(lua_State* lua) {
  spawned_flag(lua) = false; // Other coroutines inherit the main thread's.
  while (!runnable_.empty() || !waiting_.empty()) {
    if (!block_until(lua, [this] { return wake_ready(); }))
      wake_deadlocked();
    // Those that yield go to the back, and so cannot keep the waiting ones from being looked at.
    for (std::size_t turns = runnable_.size(); turns > 0; --turns) {
      coroutine next = std::move(runnable_.front());
      runnable_.pop_front();
      if (std::optional<failure> failed = resume(lua, std::move(next)))
        return failed;
    }
  }
  return std::nullopt;
}

int scheduler::await(lua_State* lua, std::shared_ptr<const awaitable> awaited, lua_KFunction then) {
  // It yields even if the result is ready, so that whether others get a turn is not left to timing.
  if (can_yield(lua)) {
    running_->awaited = std::move(awaited);
    return lua_yieldk(lua, 0, 0, then);
  }
  block_until(lua, [&] { return awaited->is_ready(); });
  return then(lua, LUA_OK, 0);
}

std::string scheduler::describe_deadlock(lua_State* lua) const {
  std::vector<std::string> facts;
  if (const std::vector<std::string> holds = session_.backlog().holds(); !holds.empty())
    facts.push_back("the script holds a stream, since " + list_of(holds));
  if (session_.has_waiters())
    facts.emplace_back("a request with no timeout waits for memory that only the script can free");

  std::vector<std::string> others;
  for (const coroutine& each : waiting_)
    if (std::string line = current_line(each.thread); !line.empty())
      others.push_back(std::move(line));
  if (!others.empty())
    facts.push_back("other coroutines wait at " + list_of(others));
  if (!can_yield(lua) && !(runnable_.empty() && waiting_.empty()))
    facts.emplace_back("no other coroutine can run while this waits inside a C function, a "
                       "finalizer or a coroutine that troupe.spawn did not make");
  if (facts.empty())
    facts.emplace_back("nothing else is running");
  return fmt::format("this wait can never finish: {}", fmt::join(facts, "; "));
}

std::optional<scheduler::failure> scheduler::resume(lua_State* lua, coroutine next) {
  lua_State* thread = next.thread;
  const int arguments = lua_status(thread) == LUA_OK ? lua_gettop(thread) - 1 : 0;
  next.awaited = nullptr;
  running_ = std::move(next);
  int values = 0;
  const int status = lua_resume(thread, lua, arguments, &values);
  coroutine stopped = *std::exchange(running_, std::nullopt);

  if (status == LUA_OK) {
    stopped.outcome->finish();
    luaL_unref(lua, LUA_REGISTRYINDEX, stopped.reference);
  } else if (status != LUA_YIELD) {
    return failure{thread, status, stopped.spawned_at};
  } else if (stopped.awaited != nullptr) {
    waiting_.push_back(std::move(stopped));
  } else {
    lua_pop(thread, values);
    runnable_.push_back(std::move(stopped));
  }
  return std::nullopt;
}

bool scheduler::can_yield(lua_State* lua) const {
  return running_ && running_->thread == lua && lua_isyieldable(lua) != 0;
}

/// Returns whether any coroutine can run.
bool scheduler::wake_ready() {
  for (coroutine& each : waiting_)
    if (each.awaited->is_ready())
      runnable_.push_back(std::move(each));
  std::erase_if(waiting_, [](const coroutine& each) { return each.awaited == nullptr; });
  return !runnable_.empty();
}

/// Resumes one with its result still missing. One that waits for another is seldom the cause.
void scheduler::wake_deadlocked() {
  auto blamed = std::ranges::find_if(
      waiting_, [](const coroutine& each) { return !each.awaited->is_from_coroutine(); });
  if (blamed == waiting_.end())
    --blamed;
  runnable_.push_back(std::move(*blamed));
  waiting_.erase(blamed);
}

bool scheduler::block_until(lua_State* lua, const std::function<bool()>& is_done) {
  int still_rounds = 0;
  std::uint64_t paged_bytes = 0;
  for (bool first = true; !wait_one_round(is_done); first = false) {
    const std::uint64_t paged_before = std::exchange(paged_bytes, session_.paged_bytes());
    still_rounds =
        session_.backlog().is_moving() || paged_bytes != paged_before ? 0 : still_rounds + 1;
    const auto held_back_rounds =
        session_.has_waiters() ? 2 * session_.hold_back_time() / round_length : 0;
    if (still_rounds >= still_rounds_in_deadlock + held_back_rounds)
      return is_done();
    if (first || still_rounds > 0)
      collect_garbage(lua);
    if (still_rounds > 0)
      session_.flush();
  }
  return true;
}

void collect_garbage(lua_State* lua) {
  if (lua_gc(lua, LUA_GCISRUNNING) > 0)
    lua_gc(lua, LUA_GCCOLLECT);
}

} // namespace script
