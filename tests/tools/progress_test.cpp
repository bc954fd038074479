#include "tools/replay/progress.hpp"

#include <gmock/gmock.h>

#include <sstream>

namespace {

using namespace std::chrono_literals;

TEST(replay_progress, rewrites_one_line_and_erases_it) {
  std::ostringstream terminal;
  {
    replay::progress meter{terminal, 0s};
    meter.update("replaying", 512, 2048);
    meter.update("reading", 256, 0);
  }
  EXPECT_EQ(terminal.str(), "\rreplaying: 512 of 2048 events (25%)"
                            "\rreading: 256 events                "
                            "\r                                   \r");
}

TEST(replay_progress, a_short_run_shows_nothing) {
  std::ostringstream terminal;
  {
    replay::progress meter{terminal, 24h};
    meter.update("replaying", 512, 2048);
  }
  EXPECT_EQ(terminal.str(), "");
}

} // namespace
