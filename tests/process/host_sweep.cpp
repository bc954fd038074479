// Runs each of several workloads again and again, each time in a new process in which the host
// refuses something.
//
//   troupe_host_sweep [remaining-](allocations|threads) DEVICE [STEP]
//
// It refuses the Nth `operator new` or thread, for each N, and with "remaining-" all later ones
// too. Each run must end by itself, with right results or with errors. Only with no memory at all
// may it abort, which takes a second.

#include "tests/process/host_faults.hpp"
#include "tests/support/gate.hpp"
#include "troupe/troupe.h"
#include "troupe/troupe.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory_resource>
#include <string>
#include <vector>

namespace {

using namespace troupe;
using namespace troupe::testing;
using namespace std::chrono_literals;

constexpr std::size_t mib = std::size_t{1} << 20;

enum ending { no_errors, some_errors = 10, wrong_result };
ending so_far = no_errors;

template <class Step>
void attempt(Step step) {
  try {
    step();
  } catch (const error&) {
    so_far = std::max(so_far, some_errors);
  } catch (const std::bad_alloc&) {
    so_far = std::max(so_far, some_errors);
  }
}

void expect(bool right) {
  so_far = right ? so_far : wrong_result;
}

/// Keeps a stream's later commands in its queue, for as long as this lasts.
struct hold {
  explicit hold(const stream& held) {
    held.submit([until = released](task&) { until.wait(); });
  }
  ~hold() { released.open(); }
  gate released;
};

struct scene {
  runtime rt;
  device dev;
  stream first = dev.make_stream();
  stream second = dev.make_stream();
};

void pass_data(scene& on) {
  future<std::vector<char>> seen;
  {
    const hold held{on.first};
    buffer from = on.first.allocate(256);
    buffer to = on.dev.allocate_pinned(256);
    on.second.wait(on.first.upload(from, std::vector<char>(256, 7)));
    on.second.copy(to, from);
    seen = on.second.download<char>(to);
    on.dev.sync().then([](future<void>) {});
  }
  expect(std::ranges::count(seen.get(), 7) == 256);
  on.dev.drain().get();
  on.dev.trim().get();
}

void wait_for_memory(scene& on) {
  const budget tenant = on.dev.make_budget("tenant", 4 * mib);
  buffer held = on.first.allocate(3 * mib, tenant);
  future<buffer> late = on.first.async_allocate(3 * mib, {.timeout = 100us, .budget = &tenant});
  future<buffer> dropped = on.first.async_allocate(3 * mib, {.budget = &tenant});
  future<std::vector<buffer>> next = on.first.async_allocate({mib, mib}, {.budget = &tenant});
  late.wait();
  expect(late.error() != nullptr);
  dropped.cancel();
  on.first.fill(held, 1);
  held = {};
  expect(next.get().size() == 2);
  (void)tenant.reserve(mib).get();
  on.dev.set_limit(4 * mib);
  expect(on.second.async_allocate(4 * mib).get().size() == 4 * mib);
}

void fail_a_task(scene& on) {
  const future<error> lost = on.dev.lost();
  buffer out = on.first.allocate(256);
  const auto body = [](task& own) {
    (void)own.temporary(256);
    (void)own.resource<std::vector<int>>();
    throw std::runtime_error{"as planned"};
  };
  on.first.submit({.name = "a task that is planned to fail"}, body, overwrite(out));
  const future<std::vector<char>> seen = on.second.download<char>(out);
  seen.wait();
  expect(seen.error() != nullptr);
  on.first.close().get();
}

void lend_and_borrow(scene& on) {
  host_resource lender{on.first.allocator()};
  const std::pmr::vector<char> lent(256, 1, &lender);
  on.first.allocator().deallocate(on.first.allocator().allocate(256));
  static char hosts_own = 0;
  (void)on.dev.wrap(&hosts_own, 1, [] {});
  on.first.run([&](task& own) {
    (void)own.workspace(256);
    on.rt.shutdown();
  });
  on.rt.shutdown();
  expect(std::ranges::count(lent, 1) == 256);
}

void follow_a_plan(scene& on) {
  on.first.set_fast_memory(mib).get();
  const memory_plan plan = on.dev.make_memory_plan();
  for (int count = 0; count < 2; ++count) {
    planned_run pass = plan.begin_run(on.first);
    buffer made = pass.allocate(256);
    on.first.fill(made, 1);
    made = {};
    pass.end();
    plan.sync().get();
  }
}

void adopt_and_capture(scene& on) {
  if (on.dev.place().on_host())
    return;
  buffer data = on.first.allocate(256);
  on.dev.adopt_stream(nullptr).record(write(data));
  const graph filling = on.first
                            .capture(
                                {}, [&](task&) { on.first.fill(data, 3); }, write(data))
                            .get();
  on.first.launch(filling);
  expect(std::ranges::count(on.second.download<char>(data).get(), 3) == 256);
}

void use_the_c_interface(scene& on) {
  troupe_device* opened = nullptr;
  void* block = nullptr;
  const auto check = [](troupe_status status) {
    so_far = status == TROUPE_OK ? so_far : std::max(so_far, some_errors);
    return status == TROUPE_OK;
  };
  if (!check(troupe_open_device(on.dev.place().on_host() ? "cpu" : "cuda:0", &opened)))
    return;
  if (check(troupe_allocate(opened, 256, nullptr, &block)))
    check(troupe_record_stream(opened, block, nullptr));
  if (!on.dev.place().on_host() && check(troupe_before_capture(opened)))
    expect(troupe_after_capture(opened) == TROUPE_OK);
  expect(troupe_free(opened, block) == TROUPE_OK);
  check(troupe_trim(opened, nullptr));
  check(troupe_shutdown());
}

void page_in_and_out(scene& on) {
  const budget tenant = on.dev.make_budget("tenant", 4 * mib);
  const region model = on.dev.make_region("model", {.budget = &tenant});
  std::array layers{model.allocate(3 * mib), model.allocate(256), model.allocate(2 * mib)};
  for (buffer& each : layers)
    on.first.fill(write(each, {.count = 256}), 7);
  for (const buffer& each : layers)
    expect(std::ranges::count(on.second.download(read<char>(each, {.count = 256})).get(), 7) ==
           256);
  layers[0] = {};
  (void)model.hold().get();
  model.evict().get();

  const sparse_buffer cache = on.first.allocate_sparse(64 * mib, tenant);
  cache.commit({{0, 256}, {32 * mib, 256}}).get();
  on.first.fill(use(cache, {.count = 256}), 1);
  cache.decommit({{0, 256}});
  on.dev.drain().get();
}

/// The first is struck from before its runtime starts, and the others once their streams are open.
constexpr std::array workloads{+[](scene&) {},    pass_data,           wait_for_memory,
                               fail_a_task,       lend_and_borrow,     follow_a_plan,
                               adopt_and_capture, use_the_c_interface, page_in_and_out};

void play(std::size_t index, const char* name, const host_fault& plan, strike_report& report) {
  if (index == 0)
    plan_host_fault(plan, report);
  config settings{.limit = 16 * mib};
  // Without it, a GPU's frees need the reaper.
  settings.virtual_memory = std::strcmp(name, "cpu") == 0 || workloads.at(index) == page_in_and_out;
  settings.log_level = log_level::off;
  runtime rt{std::move(settings)};
  const device dev = rt.device(name);
  scene stage{std::move(rt), dev};
  if (index != 0)
    plan_host_fault(plan, report);
  workloads.at(index)(stage);
}

struct tally {
  int runs = 0;
  int with_errors = 0;
  int failures = 0;
};

/// Goes on until a run has too few of the things to be struck.
void sweep(std::size_t index, const char* name, host_fault plan, long step, tally& all) {
  static auto& report = *static_cast<strike_report*>(mmap(
      nullptr, sizeof(strike_report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  do {
    report = {};
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      attempt([&] { play(index, name, plan, report); });
      _exit(so_far);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ++all.runs;
    const bool may_abort = plan.of == host_fault::allocations && plan.lasts;
    const bool reported = WIFEXITED(status) ? WEXITSTATUS(status) == some_errors
                                            : may_abort && WTERMSIG(status) == SIGABRT;
    if (report.number != 0 && reported) {
      ++all.with_errors;
    } else if (status != 0) {
      ++all.failures;
      std::fprintf(stderr, "FAILED: workload %zu, refused at %ld: %s\n", index, report.number,
                   WIFEXITED(status)             ? "a wrong result"
                   : WTERMSIG(status) == SIGALRM ? "a hang"
                                                 : strsignal(WTERMSIG(status)));
      print_stack(report);
    }
    plan.first = report.number + step;
  } while (report.number != 0);
}

} // namespace

int main(int count, char** words) {
  if (count < 3) {
    std::fputs("usage: troupe_host_sweep [remaining-](allocations|threads) DEVICE [STEP]\n",
               stderr);
    return 2;
  }
  const std::string what = words[1];
  const host_fault plan{.of = what.ends_with("allocations") ? host_fault::allocations
                                                            : host_fault::threads,
                        .first = 1,
                        .lasts = what.starts_with("remaining-")};
  setenv("TROUPE_LOG_LEVEL", "off", /*overwrite=*/1);
  tally all;
  for (std::size_t index = 0; index < workloads.size(); ++index)
    sweep(index, words[2], plan, count > 3 ? std::stol(words[3]) : 1, all);
  std::printf("%d runs: %d with errors, %d failed\n", all.runs, all.with_errors, all.failures);
  return all.failures == 0 && all.with_errors != 0 ? 0 : 1;
}
