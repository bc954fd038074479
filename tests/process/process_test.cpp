// A runtime and its process: exit, fork, and doing nothing. Each ending runs in a child.

#include "tests/support/expect.hpp"
#include "tests/support/launch.hpp"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory_resource>
#include <optional>
#include <thread>

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

class process : public ::testing::TestWithParam<const char*> {
protected:
  void SetUp() override {
#ifndef TROUPE_WITH_CUDA
    if (place::parse(GetParam()).kind == device_kind::cuda)
      GTEST_SKIP() << "troupe was built without the CUDA Toolkit";
#endif
    GTEST_FLAG_SET(death_test_style, "threadsafe"); // Starts afresh, whatever has run before.
  }
};

/// The stand-in refuses calls once its own exit handler has run, and troupe would log that.
#define EXPECT_SILENT_EXIT(statement) EXPECT_EXIT(statement, ::testing::ExitedWithCode(0), "^$")

[[noreturn]] void leave() {
  std::exit(::testing::Test::HasFailure() ? 1 : 0);
}

/// Runs `child` after a fork, and then the child's exit handlers.
template <class Fn>
void expect_child_to_pass(Fn child) {
  const pid_t forked = fork();
  if (forked == 0) {
    child();
    leave();
  }
  int status = -1;
  waitpid(forked, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_P(process, may_exit_with_a_runtime_in_statics_and_work_in_flight) {
  const auto program = [] {
    static buffer outlives_the_runtime;
    static runtime rt;
    static const stream s = rt.device(GetParam()).make_stream();
    thread_local const buffer per_thread = filled(s, mib, 1);
    outlives_the_runtime = filled(s, mib, 2);
    for (int count = 0; count < 100; ++count)
      s.copy(outlives_the_runtime, per_thread);
    leave();
  };
  EXPECT_SILENT_EXIT(program());
}

TEST_P(process, may_exit_with_a_container_in_statics) {
  const auto program = [] {
    // Made before the device is opened, as globals are, and so destroyed after it has shut down.
    static std::optional<host_resource> lender;
    static std::optional<std::pmr::vector<std::pmr::string>> outlives_the_runtime;
    static runtime rt;
    static std::optional<std::pmr::vector<std::pmr::string>> goes_before_it;
    lender.emplace(rt.device(GetParam()).make_stream().allocator());
    outlives_the_runtime.emplace(10, std::pmr::string(100, 'x'), &*lender);
    goes_before_it.emplace(10, std::pmr::string(100, 'y'), &*lender);
    leave();
  };
  EXPECT_SILENT_EXIT(program());
}

TEST_P(process, keeps_nothing_for_waits_that_were_given_up_behind_a_stuck_task) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's allocator is not the one that mallinfo2 describes";
#endif
  config settings;
  settings.max_backlog = 2;
  const runtime rt{settings};
  const device dev = rt.device(GetParam());
  const stream s = dev.make_stream();
  buffer data = s.allocate(kib);
  const hold stuck{s};
  const mark last = s.fill(data, 1);
  const std::vector<std::function<future<void>()>> waits{
      [&] { return last.sync(); }, [&] { return s.sync(); },     [&] { return dev.sync(); },
      [&] { return data.idle(); }, [&] { return s.writable(); }, [&] { return stream{s}.close(); }};

  std::vector<future<void>> wanted;
  const std::size_t before = mallinfo2().uordblks;
  for (const auto& begin_wait : waits) {
    for (int count = 0; count < 10'000; ++count) {
      begin_wait().cancel();
      (void)begin_wait();
    }
    EXPECT_LT(mallinfo2().uordblks, before + mib) << "in wait " << wanted.size();
    wanted.push_back(begin_wait());
  }
  const gate continued;
  last.sync().on_ready([continued] { continued.open(); });
  for (int count = 0; count < 1000; ++count)
    last.sync().cancel();

  stuck.release();
  continued.wait();
  wanted.pop_back(); // The stream is still open.
  for (future<void>& each : wanted)
    each.get();
}

/// Returns when every actor has started, and with the streams' own stuck in tasks for good. So no
/// other thread needs memory afterwards.
void put_threads_to_sleep(const stream& first, const stream& second) {
  const std::array<gate, 4> reached;
  (void)first.device().wrap(nullptr, 0, [reaper = reached[0]] { reaper.open(); });
  first.device().drain().then([callback = reached[1]](future<void>) { callback.open(); });
  first.submit([begun = reached[2], never = gate{}](task&) { begun.open(), never.wait(); });
  second.submit([begun = reached[3], never = gate{}](task&) { begun.open(), never.wait(); });
  for (const gate& each : reached)
    each.wait();
  first.device().trim().get();
}

/// Takes all the memory that the process may have.
void exhaust_the_host() {
  std::size_t pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages;
  const rlimit present{pages * static_cast<std::size_t>(getpagesize()), RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &present);
  static void* volatile taken = nullptr;
  for (std::size_t size = mib; size != 0; size = size > kib ? size / 2 : size - 8)
    while (void* more = std::malloc(size))
      *static_cast<void**>(more) = std::exchange(taken, more);
}

TEST(process_on_a_full_host, ends_a_stream_with_no_host_memory_left_and_says_why_if_it_cannot) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer ends the process when its own allocator fails";
#endif
  const auto program = [] {
    const runtime rt;
    stream first = rt.device().make_stream();
    stream second = rt.device().make_stream();
    put_threads_to_sleep(first, second);
    exhaust_the_host();
    first = {};
    std::fputs("the reserve served one; ", stderr);
    exhaust_the_host();
    second = {};
    _exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(program(), "the reserve served one; troupe: the host is out of memory");
}

TEST_P(process, destroys_a_gpus_resources_before_their_library_has_exited) {
  if (place::parse(GetParam()).kind == device_kind::cpu)
    GTEST_SKIP() << "a runtime with no GPU ends with its destructor";
  static bool library_is_up = false;
  struct handle {
    handle() {
      library_is_up = true;
      std::atexit([] { library_is_up = false; });
    }
    ~handle() { std::cerr << (library_is_up ? "in time" : "too late"); }
  };
  const auto program = [] {
    static runtime rt;
    rt.device(GetParam()).default_stream().run([](task& t) { t.resource<handle>(); });
    leave();
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "^in time$");
}

TEST_P(process, may_exit_while_a_continuation_is_shutting_the_runtime_down) {
  const auto program = [] {
    auto rt = std::make_unique<runtime>();
    const stream s = rt->device(GetParam()).make_stream();
    const gate gone;
    s.sync().then([gone, rt = std::move(rt)](future<void>) mutable {
      rt.reset();
      gone.open();
    });
    gone.wait();
  };
  EXPECT_SILENT_EXIT((program(), leave()));
}

TEST_P(process, may_fork_and_then_start_a_runtime) {
  const auto start = [] {
    const runtime rt;
    const stream s = rt.device(GetParam()).make_stream();
    EXPECT_EQ(contents(s, filled(s, kib, 1)), bytes(kib, 1));
  };
  EXPECT_SILENT_EXIT((expect_child_to_pass(start), leave()));
}

TEST_P(process, a_child_of_fork_is_refused_at_once_and_leaves_the_parent_unharmed) {
  const auto program = [] {
    std::optional<runtime> rt{config{.limit = 4 * mib}};
    device dev = rt->device(GetParam());
    stream s = dev.make_stream();
    budget tenant = dev.make_budget("tenant", 4 * mib);
    buffer data = filled(s, 2 * mib, 1);
    (void)s.allocate(kib);
    buffer wrapped =
        dev.wrap(data.data(), kib, [parent = getpid()] { EXPECT_EQ(getpid(), parent); });
    future<buffer> waiting = s.async_allocate(4 * mib);
    const hold held{s};
    const mark queued = s.fill(data, 2);

    expect_child_to_pass([&] {
      const char* const why = "started before a fork";
      EXPECT_ERROR(s.allocate(kib), shut_down, why);
      EXPECT_ERROR(s.fill(data, 3), shut_down, why);
      EXPECT_ERROR(dev.make_stream(), shut_down, why);
      EXPECT_ERROR(rt->devices(), shut_down, why);
      EXPECT_ERROR(tenant.reserve(1), shut_down, why);
      EXPECT_ERROR(data.idle(), shut_down, why);
      EXPECT_ERROR(queued.sync(), shut_down, why);
      EXPECT_ERROR(waiting.wait(), shut_down, why);
      waiting = {};
      data = {};
      wrapped = {};
      tenant = {};
      s = {};
      dev = {};
      rt.reset();
      std::fflush(stdout);
      _exit(HasFailure() ? 1 : 0); // A leak checker would miss what the parent's threads hold.
    });
    held.release();
    EXPECT_EQ(contents(s, data), bytes(2 * mib, 2));
    data = {};
    EXPECT_TRUE(waiting.get());
  };
  EXPECT_SILENT_EXIT((program(), leave()));
}

/// How often the process's other threads have been switched out, which every wake-up ends with.
std::uint64_t switches_of_other_threads() {
  std::uint64_t total = 0;
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::ifstream status{thread.path() / "status"};
    std::uint64_t count = 0;
    for (std::string word; thread.path().filename() != std::to_string(gettid()) && status >> word;)
      if (word.ends_with("_ctxt_switches:") && status >> count)
        total += count;
  }
  return total;
}

TEST_P(process, an_idle_runtime_with_64_streams_never_wakes) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer has a thread of its own that wakes";
#endif
  const runtime rt{{.limit = 256 * mib}};
  const device dev = rt.device(GetParam());
  std::vector<stream> streams;
  for (int count = 0; count < 64; ++count)
    (void)filled(streams.emplace_back(dev.make_stream()), kib, 1);
  const buffer kept = dev.allocate(kib);
  const future<buffer> waiting = streams[0].async_allocate(256 * mib, {.timeout = 24h});
  dev.sync().get();
  if (switches_of_other_threads() == 0)
    GTEST_SKIP() << "this kernel does not count context switches";

  // The last threads may take a while to fall asleep, but one that polls never gives a quiet spell.
  bool quiet = false;
  for (int tries = 0; tries < 20 && !quiet; ++tries) {
    const std::uint64_t before = switches_of_other_threads();
    std::this_thread::sleep_for(1100ms);
    quiet = switches_of_other_threads() == before;
  }
  EXPECT_TRUE(quiet);
}

INSTANTIATE_TEST_SUITE_P(, process, ::testing::Values("cpu", "cuda:0"),
                         [](const auto& run) { return run.index == 0 ? "cpu" : "cuda_standin"; });

} // namespace
} // namespace troupe::testing
