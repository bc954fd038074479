// A continuous-batching generator whose answers have unknown lengths. It serves the same requests
// by reserving for the longest answer, and by reservations that grow.

#include "examples/batching/engine.hpp"

#include <asio/co_spawn.hpp>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <functional>
#include <random>

namespace batching {
namespace {

constexpr std::size_t longest_answer = 256;
constexpr std::size_t limit = std::size_t{32} << 20;

struct outcome {
  double mean_batch;
  std::size_t preemptions;
};

using answer_lengths = std::function<std::size_t(std::mt19937&)>;

outcome serve(std::size_t count, const answer_lengths& length, std::size_t tokens_ahead) {
  const troupe::runtime rt{{.limit = limit}};
  const troupe::budget tenant = rt.device("cpu").make_budget("chat", limit);
  asio::io_context loop;
  engine model{loop, rt.device("cpu").make_stream()};

  std::mt19937 random{1}; // Both ways get the same requests.
  std::vector<request> requests;
  while (requests.size() < count) {
    const std::size_t prompt = 8 + random() % 57;
    requests.push_back({prompt, prompt + std::clamp<std::size_t>(length(random), 1, longest_answer),
                        tokens_ahead});
  }
  for (request& each : requests)
    asio::co_spawn(loop, generate(model, tenant, each), [](const std::exception_ptr& failure) {
      if (failure)
        std::rethrow_exception(failure);
    });
  loop.run();

  outcome served{model.mean_batch(), 0};
  for (const request& each : requests) {
    if (!each.is_complete())
      throw std::logic_error{"a request was left incomplete"};
    served.preemptions += each.preemptions;
  }
  return served;
}

void compare(const char* name, const answer_lengths& length) {
  constexpr std::size_t count = 600;
  double fixed = 0;
  for (const std::size_t ahead : {longest_answer, longest_answer / 4, std::size_t{1}}) {
    const outcome served = serve(count, length, ahead);
    fixed = ahead == longest_answer ? served.mean_batch : fixed;
    fmt::print("{:<16}{:>14}{:>12.1f}{:>7.2f}{:>13}\n", name, ahead, served.mean_batch,
               served.mean_batch / fixed, served.preemptions);
  }
}

} // namespace
} // namespace batching

int main() try {
  fmt::print("{:<16}{:>14}{:>12}{:>7}{:>13}\n", "Answers", "tokens ahead", "mean batch", "ratio",
             "preemptions");
  batching::compare("mostly short", std::geometric_distribution<std::size_t>{1.0 / 64});
  batching::compare("of any length",
                    std::uniform_int_distribution<std::size_t>{1, batching::longest_answer});
} catch (const std::exception& why) {
  fmt::print(stderr, "troupe-batching: {}\n", why.what());
  return 1;
}
