#pragma once

#include "tests/support/expect.hpp"
#include "tests/xpu/cards.hpp"
#include "troupe/troupe.hpp"

#include <xpu/runtime.h>

#include <optional>

namespace troupe::testing {

/// The real XPU back end over the stand-in.
class xpu_backend : public ::testing::Test {
protected:
  void TearDown() override {
    rt.reset();
    expect_simulator_clean();
  }

  /// Starts a runtime on a new machine.
  runtime& start(generation cards, config settings = {}, const sim::settings& machine = {}) {
    settings.xpu_library = install_xpus(cards, machine);
    return rt.emplace(std::move(settings));
  }

  device open(generation cards, config settings = {}, const sim::settings& machine = {}) {
    return start(cards, std::move(settings), machine).device("xpu:0");
  }

  /// A stream that the host owns. Its device stays current.
  static XPUStream hosts_stream(int device = 0) {
    XPUStream made = nullptr;
    EXPECT_EQ(xpu_set_device(device), 0);
    EXPECT_EQ(xpu_stream_create(&made), 0);
    return made;
  }

  std::optional<runtime> rt;
};

/// What holds on every generation.
class each_xpu : public xpu_backend, public ::testing::WithParamInterface<generation> {};

} // namespace troupe::testing
