#pragma once

#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>

#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace serve {

/// For the start, when no client is owed anything. A load's files and child end with the process.
inline void exit_at_stop_signals() {
  for (const int number : {SIGINT, SIGTERM})
    std::signal(number, [](int) { _exit(EXIT_SUCCESS); });
}

/// Becomes readable at the first SIGINT or SIGTERM. From then on Ctrl-C ends the process at once,
/// and SIGTERM, which supervisors may repeat, is ignored to the very end. An `asio::signal_set`
/// cannot do that: it restores the default action when it is destroyed.
inline asio::posix::stream_descriptor catch_stop_signals(asio::io_context& loop) {
  static const int caught = eventfd(0, EFD_CLOEXEC); // Open for as long as a handler may run.
  for (const int number : {SIGINT, SIGTERM})
    std::signal(number, [](int) {
      std::signal(SIGINT, SIG_DFL);
      std::signal(SIGTERM, SIG_IGN);
      eventfd_write(caught, 1);
    });
  return {loop, dup(caught)};
}

} // namespace serve
