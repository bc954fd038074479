// Runs random programs that need more memory than they have, and compares each with running its
// commands one at a time.

#include "tests/model/campaign.hpp"
#include "tests/model/paging/client.hpp"
#include "tests/model/position.hpp"

#include <algorithm>
#include <deque>
#include <iostream>
#include <thread>

namespace troupe::model::paging {
namespace {

/// What a run has reached, so that one that has stopped paging does not pass unnoticed.
struct coverage {
  void add(const stage& shared) {
    ++scripts;
    evicting += shared.dev.stats().paging.evictions != 0 ? 1U : 0U;
    saving_to_host += shared.saved_to_host() ? 1U : 0U;
    saving_to_disk += shared.saved_to_disk() ? 1U : 0U;
  }

  void report() const {
    std::cout << commands << " commands ran. Of the programs, " << evicting << " evicted, "
              << saving_to_host << " saved to the host, and " << saving_to_disk << " to disk"
              << std::endl;
    if (scripts >= 100 && (evicting < scripts / 2 || saving_to_disk < scripts / 10))
      fail("too few of the programs page");
  }

  std::size_t scripts = 0;
  std::size_t commands = 0;
  std::size_t evicting = 0;
  std::size_t saving_to_host = 0;
  std::size_t saving_to_disk = 0;
};

void play(stage& shared, position& now, coverage& reached) {
  std::deque<client> clients;
  for (std::size_t number = 0; number < shared.plan.clients.size(); ++number)
    clients.emplace_back(shared, number, now.steps[number]);

  now.phase = "running";
  {
    std::vector<std::jthread> threads;
    threads.reserve(clients.size());
    for (client& each : clients)
      threads.emplace_back([&each] { each.run(); });
  }
  reached.add(shared);

  if (shared.plan.abrupt) {
    now.phase = "shutting down early";
    shared.shut_down();
    for (client& each : clients)
      each.await_answers();
    return;
  }

  now.phase = "checking the answers";
  for (client& each : clients)
    reached.commands += each.judge();

  now.phase = "giving the memory back";
  clients.clear();
  while (shared.watch.release_one()) {
  }
  shared.expect_empty();
  shared.check_limits();

  now.phase = "shutting down";
  shared.shut_down();
}

void run(const campaign& seeds, const source_file& file, coverage& reached) {
  const script plan = generate(seeds.seed(), seeds.devices());
  describe_case(to_string(plan) + "\nTo repeat: " + seeds.repeat_command() + '\n');
  sim::reset({.remappable_graphs = true, .seed = plan.seed});

  supervisor watch{plan.seed};
  position now{std::vector<std::atomic<std::size_t>>(plan.clients.size())};
  const auto body = [&] {
    stage shared{plan, file, watch};
    play(shared, now, reached);
  };
  watch.run(body, [&] { return now.describe(); });
}

} // namespace
} // namespace troupe::model::paging

int main(int argc, char** argv) {
  using namespace troupe::model;
  campaign seeds{argc, argv,
                 "Compares random programs of regions and sparse buffers with a model, under "
                 "limits that force paging. The devices must have virtual memory.",
                 300};
  const paging::source_file file{5 * mib};
  paging::coverage reached;
  while (seeds.next_round()) {
    paging::run(seeds, file, reached);
    expect_simulator_clean();
  }
  reached.report();
}
