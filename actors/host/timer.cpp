#include "actors/host/timer.hpp"

#include "actors/sync/flag.hpp"
#include "actors/sync/nofail.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>
#include <map>

namespace troupe::detail {

/// Any thread pushes a newcomer or sets `ending_`, and then raises `changes_`. The timer's thread
/// reads that count before it looks at either, and sleeps only while the count stays the same.
class timer::schedule {
public:
  using clock = std::chrono::steady_clock;

  ~schedule() { collect(); }

  void add(clock::time_point due, job work) noexcept {
    entry* made = nofail([] { return std::make_unique<entry>(); }).release();
    *made = {due, std::move(work), newcomers_};
    while (!newcomers_.compare_exchange_weak(made->next, made)) {
    }
    wake();
  }

  void end() noexcept {
    ending_.set();
    wake();
  }

  void run() {
    pthread_setname_np(pthread_self(), "troupe-timer");
    for (std::uint32_t seen = changes_; !ending_.is_set(); seen = changes_) {
      collect();
      if (!jobs_.empty() && jobs_.begin()->first <= clock::now())
        jobs_.extract(jobs_.begin()).mapped()();
      else
        sleep(seen);
    }
  }

private:
  struct entry {
    clock::time_point due;
    job work;
    entry* next = nullptr;
  };

  void collect() noexcept {
    for (entry* rest = newcomers_.exchange(nullptr); rest != nullptr;) {
      const std::unique_ptr<entry> each{std::exchange(rest, rest->next)};
      nofail([&] { jobs_.emplace(each->due, std::move(each->work)); });
    }
  }

  // The system's own calls, since `std::atomic::wait` takes no deadline.

  void wake() noexcept {
    ++changes_;
    syscall(SYS_futex, &changes_, FUTEX_WAKE_PRIVATE, 1);
  }

  void sleep(std::uint32_t seen) noexcept {
    const auto due = jobs_.empty() ? clock::duration{} : jobs_.begin()->first.time_since_epoch();
    const std::timespec until{due / std::chrono::seconds{1},
                              (due % std::chrono::seconds{1}).count()};
    syscall(SYS_futex, &changes_, FUTEX_WAIT_BITSET_PRIVATE, seen, jobs_.empty() ? nullptr : &until,
            nullptr, FUTEX_BITSET_MATCH_ANY);
  }

  std::atomic<entry*> newcomers_{nullptr};
  std::atomic<std::uint32_t> changes_{0};
  flag ending_;
  std::multimap<clock::time_point, job> jobs_; // The timer's thread's.
};

timer::timer() : schedule_(std::make_shared<schedule>()), thread_(&schedule::run, schedule_) {}

timer::~timer() {
  schedule_->end();
  if (thread_.get_id() == std::this_thread::get_id())
    thread_.detach();
  else
    thread_.join();
}

void timer::run_at(std::chrono::steady_clock::time_point due, job work) noexcept {
  const auto kept = schedule_; // The job may destroy this timer before `add` has returned.
  kept->add(due, std::move(work));
}

} // namespace troupe::detail
