#include "tests/model/supervisor.hpp"

#include "tests/doubles/sim/control.hpp"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#include <sanitizer/common_interface_defs.h>
#define TROUPE_SANITIZED
#endif

namespace troupe::model {
namespace {

using namespace std::chrono_literals;

constexpr auto still_after = 150us;
constexpr auto look_every = 100ms;
constexpr int looks_until_hung = 200;

/// A loop that calls the driver is never still.
constexpr auto longest_step = 60s;

std::string current_case;
std::mutex warnings_mutex;
std::string warnings;

void print_case() {
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, current_case.data(), current_case.size());
}

void print_case_on_crash() {
#ifdef TROUPE_SANITIZED
  __sanitizer_set_death_callback(print_case);
  const auto signals = {SIGABRT};
#else
  const auto signals = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
#endif
  for (const int each : signals) {
    std::signal(each, [](int raised) {
      print_case();
      std::signal(raised, SIG_DFL);
      std::raise(raised);
    });
  }
}

} // namespace

void describe_case(std::string text) {
  static std::once_flag installed;
  std::call_once(installed, print_case_on_crash);
  current_case = std::move(text);
  warnings.clear();
}

void note_warning(std::string_view message) {
  const std::lock_guard held{warnings_mutex};
  warnings += "troupe warned: " + std::string{message} + '\n';
}

void fail(const std::string& complaint) {
  static std::mutex first_only;
  first_only.lock();
  std::fflush(stdout);
  print_case();
  const std::lock_guard held{warnings_mutex};
  std::fputs(warnings.c_str(), stderr);
  if (const auto struck = sim::struck_call())
    std::fprintf(stderr, "The call was %s, on %s\n", struck->function.c_str(),
                 struck->thread.c_str());
  for (const std::string& misuse : sim::take_violations())
    std::fprintf(stderr, "simulated device: %s\n", misuse.c_str());
  std::fprintf(stderr, "FAILED: %s\n", complaint.c_str());
  std::_Exit(EXIT_FAILURE);
}

void supervisor::run(const std::function<void()>& body,
                     const std::function<std::string()>& position) {
  const std::jthread worker{[&] {
    try {
      body();
    } catch (const std::exception& thrown) {
      fail(position() + ": " + thrown.what());
    }
    const std::lock_guard held{mutex_};
    done_ = true;
    changed_.notify_all();
  }};

  const auto activity = [this] { return progress_ + sim::total_calls(); };
  std::uint64_t steps = 0;
  auto step_began = std::chrono::steady_clock::now();
  for (int still_looks = 0;;) {
    if (const std::uint64_t now = progress_; std::exchange(steps, now) != now)
      step_began = std::chrono::steady_clock::now();
    else if (std::chrono::steady_clock::now() - step_began > longest_step)
      fail("it spins: " + position());

    const std::uint64_t before = activity();
    std::unique_lock held{mutex_};
    const bool holding = !holds_.empty();
    if (holding)
      changed_.wait_for(held, still_after, [this] { return done_; });
    else if (changed_.wait_for(held, look_every, [this] { return done_ || !holds_.empty(); }))
      still_looks = 0;
    if (done_)
      break;
    held.unlock();

    if (activity() != before || (holding && release_one()))
      still_looks = 0;
    else if (++still_looks == looks_until_hung)
      fail("it hangs: " + position());
  }
  while (release_one()) {
  }
}

void supervisor::add_hold(std::function<void()> release) {
  const std::lock_guard held{mutex_};
  holds_.push_back(std::move(release));
  if (holds_.size() == 1)
    changed_.notify_all();
}

bool supervisor::release_one() {
  const std::lock_guard held{mutex_};
  if (holds_.empty())
    return false;
  std::swap(holds_[random_() % holds_.size()], holds_.back());
  holds_.back()();
  holds_.pop_back();
  return true;
}

} // namespace troupe::model
