#include <troupe/troupe.hpp>

#include <chrono>
#include <iostream>

int main() {
  using namespace std::chrono_literals;
  constexpr std::size_t mib = 1 << 20;

  troupe::runtime rt{{.limit = 64 * mib}};
  troupe::device cpu = rt.device("cpu");
  troupe::stream stream = cpu.make_stream();
  troupe::budget search = cpu.make_budget("search", 4 * mib);

  troupe::buffer first = stream.allocate(3 * mib, search);
  try {
    troupe::buffer too_much = stream.allocate(3 * mib, search);
  } catch (const troupe::error& why) {
    if (why.code() != troupe::errc::over_budget)
      throw;
    std::cout << "allocate: over budget\n";
  }

  troupe::future<troupe::buffer> request =
      stream.async_allocate(3 * mib, {.timeout = 10s, .budget = &search});
  std::cout << "async_allocate: " << (request.ready() ? "granted" : "waiting") << '\n';

  first = {}; // Makes room in the budget.
  troupe::buffer second = request.get();
  std::cout << "async_allocate: granted " << troupe::format_bytes(second.size()) << '\n';
}
