// Runs random programs, and compares each with running its commands one at a time, or
// with a ledger of who holds memory and who waits for it.

#include "tests/model/campaign.hpp"
#include "tests/model/player.hpp"
#include "tests/model/position.hpp"
#include "tests/model/referee.hpp"

#include <thread>

namespace troupe::model {
namespace {

void play(const program& plan, supervisor& watch, position& now) {
  scene shared{plan, watch};
  std::deque<player> players;
  for (std::size_t thread = 0; thread < plan.threads.size(); ++thread)
    players.emplace_back(shared, thread, now.steps[thread]);
  shared.streams.clear();
  shared.shared_slots.clear();

  now.phase = "running";
  {
    std::vector<std::jthread> threads;
    threads.reserve(players.size());
    for (player& each : players)
      threads.emplace_back([&each] { each.run(); });
  }
  shared.check_limits();

  if (plan.abrupt) {
    now.phase = "shutting down early";
    shared.rt.shutdown();
    for (const player& each : players)
      each.expect_answered();
  }

  now.phase = "waiting for the last answers";
  shared.release_handles();
  for (player& each : players)
    each.release_handles();
  for (player& each : players)
    each.check_answers();

  now.phase = "waiting for the streams to close";
  shared.collect_closed_streams(true);
  if (!plan.abrupt) {
    now.phase = "giving the memory back";
    shared.expect_empty();
    shared.check_limits();
  }

  now.phase = "shutting down";
  shared.rt.shutdown();
  if (shared.closure_token.use_count() != 1)
    fail("a task's closure was never destroyed");
}

void run_program(const campaign& seeds) {
  const program plan = generate(seeds.seed(), seeds.devices());
  describe_case(to_string(plan) + "\nTo repeat: " + seeds.repeat_command() + '\n');
  sim::reset({.peer_access = plan.peer_access, .seed = plan.seed});

  supervisor watch{plan.seed};
  position now{std::vector<std::atomic<std::size_t>>(plan.threads.size())};
  watch.run([&] { play(plan, watch, now); }, [&] { return now.describe(); });
}

void run_contest(const campaign& seeds) {
  const contest plan = generate_contest(seeds.seed(), seeds.devices());
  describe_case(to_string(plan) + "\nTo repeat: " + seeds.repeat_command() + '\n');
  sim::reset({.seed = plan.seed});

  supervisor watch{plan.seed};
  referee game{plan, watch};
  watch.run([&] { game.run(); }, [&] { return game.position(); });
}

} // namespace
} // namespace troupe::model

int main(int argc, char** argv) {
  using namespace troupe;
  model::campaign seeds{argc, argv,
                        "Compares random programs with a model. A seed that 5 divides gives a "
                        "contest for memory, and any other a program of commands.",
                        500};
  while (seeds.next_round()) {
    if (seeds.seed() % 5 == 0)
      model::run_contest(seeds);
    else
      model::run_program(seeds);
    model::expect_simulator_clean();
  }
}
