#include "examples/cluster/rotate.hpp"

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

namespace cluster {
namespace {

void hold(const troupe::task& running, std::chrono::milliseconds time) {
  using clock = std::chrono::steady_clock;
  for (const auto end = clock::now() + time; clock::now() < end && !running.stop_requested();)
    std::this_thread::sleep_until(std::min(end, clock::now() + std::chrono::milliseconds{50}));
}

} // namespace

troupe::mark rotate(const troupe::task_call& call) {
  const troupe::buffer& from = call.buffer(0);
  troupe::buffer& to = call.buffer(1);
  if (&from == &to || from.size() != to.size())
    throw troupe::error{troupe::errc::invalid_argument, "rotate needs two buffers of one size"};

  std::size_t head = 0;
  unsigned wait_ms = 0;
  std::istringstream argument{std::string{call.argument}};
  if (!(argument >> head >> wait_ms) || !argument.eof() || head > from.size() ||
      wait_ms > max_wait_ms)
    throw troupe::error{troupe::errc::invalid_argument,
                        "rotate's argument is \"BYTES MS\", within the buffer and an hour"};

  call.stream.submit(
      call.options,
      [wait_ms](troupe::task& running) { hold(running, std::chrono::milliseconds{wait_ms}); },
      troupe::overwrite(to));
  const std::size_t tail = from.size() - head;
  call.stream.copy(troupe::write(to), troupe::read(from, {head, tail}));
  return call.stream.copy(troupe::write(to, {tail, head}), troupe::read(from, {0, head}));
}

} // namespace cluster
