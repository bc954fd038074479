// The tests' kernels on the simulated machine, so that the tests themselves can be tried out.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/sim/control.hpp"
#include "tests/gpu/kernels.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

namespace troupe::testing::kernels {
namespace {

/// Host functions play the kernels that spin, and those of different streams run side by side.
[[gnu::constructor]] void let_host_functions_overlap() {
  const char* const remappable = std::getenv("TROUPE_SIM_REMAPPABLE_GRAPHS");
  sim::reset({.serial_host_functions = false,
              .remappable_graphs = remappable != nullptr && *remappable == '1'});
}

std::vector<float> load(sim::contents& memory, sim::range from) {
  std::vector<float> values(from.size() / sizeof(float));
  memory.copy(sim::address_of(values.data()), from);
  return values;
}

void launch_on_host(cudaStream_t on, const std::function<void()>& body) {
  sim::runtime_call("cudaLaunchKernel", [&](sim::call& c) { c.launch_on_host(on, body); });
}

} // namespace

bool simulated() {
  return true;
}

cudaError_t preload() {
  return cudaSuccess;
}

void add_scaled(cudaStream_t on, float a, const float* x, float* y, std::size_t count) {
  const sim::range in = sim::bytes_at(sim::address_of(x), count * sizeof(float));
  const sim::range out = sim::bytes_at(sim::address_of(y), in.size());
  const auto body = [=](sim::contents& memory) {
    const std::vector<float> terms = load(memory, in);
    std::vector<float> sums = load(memory, out);
    for (std::size_t i = 0; i < count; ++i)
      sums[i] += a * terms[i];
    memory.copy(out.begin, sim::bytes_at(sim::address_of(sums.data()), out.size()));
  };
  sim::runtime_call("cudaLaunchKernel", [&](sim::call& c) {
    if (count == 0)
      sim::fail(sim::reason::invalid_value);
    c.launch(on, {{sim::access::reads, in}, {sim::access::writes, out}}, body);
  });
}

void spin(cudaStream_t on, unsigned* until, unsigned* gave_up) {
  launch_on_host(on, [=] {
    const auto deadline = std::chrono::steady_clock::now() + spin_limit;
    for (; std::atomic_ref{*until} == 0; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline)
        return std::atomic_ref{*gave_up}.store(1);
    }
  });
}

void crash(cudaStream_t on) {
  int index = 0;
  cudaGetDevice(&index);
  launch_on_host(on, [index] { sim::raise_fault(index); });
}

void normalise(task&, const float*, float*, int) {
  throw std::logic_error{"the stand-in cannot run Eigen's kernels"};
}

void running_totals(task&, float*, int) {
  throw std::logic_error{"the stand-in cannot run Thrust's kernels"};
}

float total(const allocator&, const float*, int) {
  throw std::logic_error{"the stand-in cannot run Thrust's kernels"};
}

} // namespace troupe::testing::kernels
