#pragma once

#include "tests/support/expect.hpp"
#include "tests/support/launch.hpp"
#include "troupe/troupe.hpp"

#include <optional>
#include <string>
#include <tuple>

namespace troupe::testing {

/// A device's name, whether heaps use virtual memory, and whether the shortcut is on.
using setup = std::tuple<const char*, bool, bool>;

/// What every back end must do. Each executable that links the suite defines the first two members
/// and chooses the devices.
class conformance : public ::testing::TestWithParam<setup> {
protected:
  void SetUp() override;
  void TearDown() override;

  /// Starts a runtime in place of any earlier one, with two streams on the device under test.
  /// Unless the test says when, no waiter gives way for the time that has passed.
  void start(config settings = {}) {
    stop();
    if (settings.hold_back_time == config{}.hold_back_time)
      settings.hold_back_time = std::chrono::hours{1};
    std::tie(settings.device, settings.virtual_memory, settings.shortcut) = GetParam();
    settings.xpu_library = xpu_library;
    dev = rt.emplace(std::move(settings)).device();
    s1 = dev.make_stream();
    s2 = dev.make_stream();
  }

  void stop() {
    s1 = s2 = {};
    dev = {};
    rt.reset();
  }

  /// Whether a task's work can still be queued when its body has returned.
  [[nodiscard]] bool asynchronous() const { return dev.place().kind != device_kind::cpu; }

  /// Whether the next task then starts. On a card without events it waits for that work.
  [[nodiscard]] bool runs_ahead() const { return asynchronous() && has_events; }

  /// Waits until nothing is queued or pending.
  void settle() const {
    dev.sync().get();
    dev.drain().get();
  }

  /// Returns when the device actor has dealt with the requests and drops that came before.
  void flush() const { EXPECT_FALSE(s1.try_allocate(SIZE_MAX)); }

  /// A size that every back end's pages divide.
  static constexpr std::size_t unit = 2 * mib;

  std::string xpu_library;
  bool has_events = true;
  std::optional<runtime> rt;
  device dev;
  stream s1;
  stream s2;
};

#define TROUPE_RUN_CONFORMANCE_ON(prefix, device_name)                                             \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      prefix, conformance,                                                                         \
      ::testing::Combine(::testing::Values(device_name), ::testing::Bool(), ::testing::Bool()),    \
      [](const auto& run) {                                                                        \
        return std::string{std::get<1>(run.param) ? "pages" : "segments"} +                        \
               (std::get<2>(run.param) ? "_shortcut" : "_messages");                               \
      })

} // namespace troupe::testing
