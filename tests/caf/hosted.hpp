#pragma once

#include "tests/caf/client.hpp"
#include "tests/support/gate.hpp"

#include <atomic>

namespace troupe::testing {

/// A runtime in the test's own actor system, and an actor for its CPU.
class hosted : public ::testing::Test {
protected:
  void TearDown() override { finish.open(); }

  device_actor_options options() {
    const auto hold = [this](const task_call& call) {
      return call.stream.submit(
          call.options,
          [this](task&) {
            ++holds;
            begun.open();
            finish.wait();
          },
          write(call.buffer(0)));
    };
    const auto add = [](const task_call& call) {
      return call.stream.submit(
          call.options,
          [step = std::stoi(std::string{call.argument})](task&, view<char> all) {
            if (step == 0)
              throw std::domain_error{"nothing to add"};
            for (char& each : all)
              each = static_cast<char>(each + step);
          },
          write<char>(call.buffer(0)));
    };
    return {.tasks = {{"hold", hold}, {"add", add}}, .client_limit = 8 * mib};
  }

  /// With an argument, because CAF 0.17 reads a null tuple of none, which UBSan reports.
  template <class Self, class Fn>
  auto spawn(Fn body) {
    return system.spawn([body](Self* self, int) { return body(self); }, 0);
  }

  gate begun;
  gate finish;
  std::atomic<int> holds{0};
  caf::actor_system_config settings;
  caf::actor_system system{settings};
  runtime rt = make_runtime(system, {.limit = 12 * mib});
  device cpu = rt.device("cpu");
  device_actor actor = spawn_device(system, cpu, options());
};

} // namespace troupe::testing
