#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

namespace serve {

/// Once it is armed, ends the process unless it is destroyed in time. An engine stops only between
/// its operators, and a device that hangs never does.
class watchdog {
public:
  void arm(std::chrono::milliseconds patience) {
    thread_ = std::jthread{[patience, destroyed = alive_.get_future()] {
      if (destroyed.wait_for(patience) == std::future_status::ready)
        return;
      std::fputs("troupe-serve: exiting with work still on the device\n", stderr);
      std::_Exit(EXIT_FAILURE);
    }};
  }

private:
  std::jthread thread_;
  std::promise<void> alive_; ///< Goes first, which wakes the thread.
};

} // namespace serve
