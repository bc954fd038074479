// Fails the first driver call of a workload, then the second, and so on to the last.

#include "tests/model/backend.hpp"
#include "tests/model/campaign.hpp"
#include "tests/model/workload.hpp"

#include <algorithm>
#include <array>
#include <iostream>
#include <map>
#include <memory>
#include <utility>

namespace troupe::model {
namespace {

enum class fault { out_of_memory, sticky, exception };

struct trial {
  [[nodiscard]] std::string describe() const {
    constexpr std::array names{"out of memory", "a sticky fault", "an exception"};
    return std::string{names.at(static_cast<std::size_t>(kind))} + " over " +
           (settings.virtual_memory ? "pages" : "segments") + ", with the shortcut " +
           (settings.shortcut ? "on" : "off");
  }

  fault kind{};
  config settings{};
  std::uint64_t after = 0; ///< The calls that are let through first.
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// What stays behind because the very call that would have given it back did nothing, or because
/// an actor died halfway through mapping it.
sim::holdings excused_by(const sim::failed_call& struck, fault kind) {
  if (kind == fault::exception && struck.pages_under_way != 0)
    return {.device_allocations = struck.pages_under_way, .address_ranges = 1};
  const std::map<std::string_view, sim::holdings> kept_by{
      {"cudaFree", {.device_allocations = 1}},
      {"cudaFreeHost", {.pinned_allocations = 1}},
      {"cuMemRelease", {.device_allocations = 1}},
      {"cuMemUnmap", {.device_allocations = 1, .address_ranges = 1}}, // The page pins its range.
      {"cuMemAddressFree", {.address_ranges = 1}},
      {"cudaStreamDestroy", {.streams = 1}},
      {"cudaEventDestroy", {.events = 1}},
      {"cudaGraphDestroy", {.graphs = 1}},
      {"cudaGraphExecDestroy", {.graphs = 1}},
      {"hipFree", {.device_allocations = 1}},
      {"hipHostFree", {.pinned_allocations = 1}},
      {"hipStreamDestroy", {.streams = 1}},
      {"hipEventDestroy", {.events = 1}},
      {"hipGraphDestroy", {.graphs = 1}},
      {"hipGraphExecDestroy", {.graphs = 1}},
      {"xpu_free", {.device_allocations = 1}},
      {"xpu_host_free", {.pinned_allocations = 1}},
      {"xpu_stream_destroy", {.streams = 1}},
      {"xpu_event_destroy", {.events = 1}},
  };
  const auto found = kept_by.find(struck.function);
  return found != kept_by.end() ? found->second : sim::holdings{};
}

/// An exception inside a task only fails that task, and one while a device opens fails the opening.
bool kills_an_actor(const sim::failed_call& struck) {
  if (struck.thread == "troupe-stream")
    return struck.function.starts_with("cudaEvent") || struck.function.starts_with("hipEvent") ||
           struck.function.starts_with("xpu_event") ||
           is_one_of(struck.function, {"cudaStreamWaitEvent", "cudaSetDevice", "hipStreamWaitEvent",
                                       "hipSetDevice", "xpu_stream_wait_event"});
  return is_one_of(struck.thread, {"troupe-device", "troupe-watcher", "troupe-reaper"});
}

void plan_failure(const trial& next, const backend& driver) {
  if (next.kind == fault::exception)
    sim::throw_from_any_call(next.after);
  else
    sim::fail_any_call(next.kind == fault::sticky ? sim::illegal_address : driver.out_of_memory(),
                       next.after);
}

void run(workload& work, fault kind) {
  work.run();
  if (const auto struck = sim::struck_call()) {
    if (kind == fault::exception && kills_an_actor(*struck))
      work.await_loss();
    work.expect_serving_or_lost();
  }
  work.shut_down();

  const auto struck = sim::struck_call();
  if (!struck && !work.first_error().empty())
    fail("with no failure planned, the workload failed in " + work.first_error());
  const bool harmless =
      !struck ||
      (kind == fault::out_of_memory &&
       is_one_of(struck->function, {"cudaMalloc", "cudaHostAlloc", "cuMemCreate", "hipMalloc",
                                    "hipHostMalloc", "xpu_malloc", "xpu_host_alloc"}));
  if (work.lost_devices() > (harmless ? 0 : 1))
    fail("a device was lost that had no fault");
}

/// Returns whether the workload made enough calls to reach the failure.
bool run(const trial& next, const campaign& seeds, const std::vector<place>& gpus) {
  const std::string title = "Call " + std::to_string(next.after + 1) + " fails as " +
                            next.describe() + "\nTo repeat: " + seeds.repeat_command() +
                            " --skip " + std::to_string(next.after) + '\n';
  describe_case(title);
  sim::reset({.seed = seeds.seed() + next.after});
  plan_failure(next, backend_of(gpus[0]));

  supervisor watch{seeds.seed()};
  const auto kept_by_the_runtime = std::make_shared<int>();
  {
    config settings = next.settings;
    backend_of(gpus[0]).install(seeds.seed() / 3, settings);
    settings.before_release = [kept_by_the_runtime](place, std::size_t) {};
    workload work{gpus[0], gpus[1], std::exchange(settings, {}), watch};
    watch.run([&] { run(work, next.kind); }, [&] { return work.part(); });
  }
  if (kept_by_the_runtime.use_count() != 1)
    fail("the runtime's state has outlived all its handles");

  const auto struck = sim::struck_call();
  expect_simulator_clean(struck ? excused_by(*struck, next.kind) : sim::holdings{});
  return struck.has_value();
}

} // namespace
} // namespace troupe::model

int main(int argc, char** argv) {
  using namespace troupe;
  using model::fault;
  model::campaign seeds{argc, argv,
                        "Fails each driver call of a workload in turn. A seed picks one of six "
                        "sweeps: three kinds of failure, over pages or segments.",
                        6};
  std::vector<place> gpus = seeds.devices();
  std::erase_if(gpus, [](place where) { return where.on_host(); });
  if (gpus.size() < 2)
    model::fail("the sweep needs two GPUs");

  while (seeds.next_round()) {
    const std::uint64_t seed = seeds.seed();
    model::trial next{static_cast<fault>(seed % 3),
                      {.shortcut = seed / 6 % 2 == 0, .virtual_memory = seed % 2 == 0},
                      seeds.skipped_calls()};
    for (; run(next, seeds, gpus); ++next.after)
      seeds.sample();
    if (next.after == 0)
      model::fail("the workload made no call to the simulated driver");
    std::cout << next.after << " calls failed as " << next.describe() << std::endl;
  }
}
