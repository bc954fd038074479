#include "benchmarks/compare/meter.hpp"

#include "benchmarks/compare/cuda.hpp"

#include <algorithm>
#include <ctime>
#include <filesystem>

namespace contest {
namespace {

template <class Operation>
cost combine(cost first, const cost& second, Operation operation) {
  for (double cost::*field : {&cost::wall_ns, &cost::cpu_ns, &cost::messages, &cost::calls,
                              &cost::handles, &cost::mappings, &cost::events})
    first.*field = operation(first.*field, second.*field);
  return first;
}

figures timed_in(const std::string& name, const cost& one, const char* unit, double unit_ns) {
  return figures{{name + unit, one.wall_ns / unit_ns},
                 {name + "_cpu" + unit, one.cpu_ns / unit_ns}} +
         if_sent(name + "_messages", one.messages) + if_counted(name + "_calls", one.calls);
}

/// Returns the CPU time that it took, which leaves out the gaps when the thread did not run.
clock::duration spin(clock::duration length) {
  constexpr std::chrono::microseconds gap{2};
  clock::duration ran{};
  for (auto last = clock::now(); ran < length;) {
    const auto now = clock::now();
    if (now - last < gap)
      ran += now - last;
    last = now;
  }
  return ran;
}

/// `rest` returns the CPU time that it wants left out.
cost repeat(clock::duration length, const work& part,
            const std::function<clock::duration()>& rest) {
  part();
  rest();
  clock::duration spent{};
  clock::duration excused{};
  std::size_t calls = 0;
  cost all = cost_once([&] {
    for (const auto end = clock::now() + length; calls == 0 || clock::now() < end; ++calls) {
      const auto start = clock::now();
      part();
      spent += clock::now() - start;
      excused += rest();
    }
  });
  all.wall_ns = nanoseconds(spent);
  all.cpu_ns -= nanoseconds(excused);
  return all / calls;
}

} // namespace

cost cost::so_far() {
  const priced_usage driver = is_modelled() ? priced_usage_so_far() : priced_usage{};
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  return {.wall_ns = nanoseconds(clock::now().time_since_epoch()),
          .cpu_ns = 1e9 * static_cast<double>(cpu.tv_sec) + static_cast<double>(cpu.tv_nsec),
          .messages = static_cast<double>(messages_sent.total()),
          .calls = static_cast<double>(driver.calls),
          .handles = static_cast<double>(driver.handles),
          .mappings = static_cast<double>(driver.mappings),
          .events = static_cast<double>(driver.events)};
}

cost operator+(const cost& first, const cost& second) {
  return combine(first, second, std::plus{});
}

cost operator-(const cost& later, const cost& earlier) {
  return combine(later, earlier, std::minus{});
}

cost operator/(const cost& all, std::size_t count) {
  return combine(all, {}, [=](double sum, double) { return sum / static_cast<double>(count); });
}

figures timed(const std::string& name, const cost& one) {
  return timed_in(name, one, "_ns", 1);
}

figures timed_in_us(const std::string& name, const cost& one) {
  return timed_in(name, one, "_us", 1000);
}

figures if_counted(const std::string& name, double figure) {
  return is_modelled() ? figures{{name, figure}} : figures{};
}

// No runtime opens a device without a message.
figures if_sent(const std::string& name, double figure) {
  return messages_sent.total() != 0 ? figures{{name, figure}} : figures{};
}

cost cost_once(const work& pass) {
  const cost before = cost::so_far();
  pass();
  return cost::so_far() - before;
}

cost cost_of(clock::duration length, const work& pass) {
  return cost_of_part(length, pass, [] {});
}

cost cost_of_part(clock::duration length, const work& part, const work& rest) {
  return repeat(length, part, [&] {
    rest();
    return clock::duration{};
  });
}

cost cost_when_paced(clock::duration length, clock::duration pause, const work& part) {
  return repeat(length, part, [=] { return spin(pause); });
}

double percentile(std::vector<clock::duration> samples, double share) {
  const auto at =
      samples.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, at);
  return nanoseconds(*at);
}

double count_threads() {
  return static_cast<double>(
      std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {}));
}

} // namespace contest
