#pragma once

#include "troupe/config.hpp"
#include "troupe/device.hpp"
#include "troupe/place.hpp"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace caf {
class actor_system;
} // namespace caf

namespace troupe {

/// Owns the actors and their threads. Thread-safe. Several can coexist, but their buffers and marks
/// do not mix. Other handles may outlive it; what needs the device then fails with `shut_down`. The
/// same holds in a child of `fork`, where inherited handles throw and their destructors do nothing.
class TROUPE_API runtime {
public:
  /// Starts with the default settings. Touches no device and loads no driver. Throws
  /// `out_of_memory` if the system has too few threads to give.
  runtime();

  /// The same with `settings`. Throws `invalid_argument` for a bad one.
  explicit runtime(config settings);

  runtime(runtime&& other) noexcept = default;
  runtime& operator=(runtime&& other) noexcept;

  /// Calls `shutdown`.
  ~runtime();

  /// The device that the config names, or another: "cpu", "cuda:0". The first call for a device
  /// opens it and waits for the driver. Throws `no_such_device` with the reason.
  [[nodiscard]] troupe::device device() const;
  [[nodiscard]] troupe::device device(std::string_view name) const;
  [[nodiscard]] troupe::device device(place where) const;

  /// Every device that can be opened, the CPU first. Loads the drivers, but opens no device.
  [[nodiscard]] std::vector<place> devices() const;

  /// Saves the recording so far, in place of what was saved before, and returns its folder. Blocks
  /// while it writes, but never waits for queued work. Throws `not_supported` if the recorder is
  /// off, and a plain `std::system_error` if a file cannot be written.
  std::string save_recording() const;

  /// Refuses new commands, fails the requests that wait for memory, blocks until the commands
  /// submitted have finished, frees the memory and stops the threads. What is lent to a container
  /// or another library stays valid, and is freed when the last of it is returned. Called from a
  /// task or a continuation, it starts that and returns. With a GPU open, `exit` calls it while it
  /// still can.
  void shutdown() noexcept;

private:
  friend detail::handle_access;

  friend runtime make_runtime(caf::actor_system&, config);

  runtime(config settings, caf::actor_system* hosts);

  [[nodiscard]] detail::runtime_state& state() const;

  std::shared_ptr<detail::runtime_state> state_;
};

} // namespace troupe
