#pragma once

#include "actors/shared/runtime_state.hpp"

#include <optional>

namespace troupe::detail {

/// Sleeps on a stream's events, in order, and publishes each command as finished. Unlike a host
/// function, a wait on an event also ends when the device faults.
class watcher final : public receiver<watcher_message> {
public:
  explicit watcher(stream_state& stream) noexcept : stream_(stream) {}

  /// Starts one on a thread of its own. If there is no thread to be had, the watcher returned waits
  /// on its caller's, which is slower but just as safe.
  static std::unique_ptr<receiver<watcher_message>> spawn(stream_state& stream);

  void start() override { stream_.device.activate(); }
  void receive(watcher_message&& message) override;
  void died(const std::string& cause) override;

private:
  void watch(watch_command watched);
  status wait_after_capture();
  void fail_in_hand();
  void finish_in_hand();

  stream_state& stream_;
  std::optional<command> in_hand_;
  native_event event_ = nullptr; // Of that command.
};

/// Fails a command if one that wrote its input has failed, and returns whether one has.
bool fail_with_inputs(const command& reader);

/// What an error calls a command: by its name and its stream's, where they have them.
std::string title_of(const command& work);

/// Destroys a command that the device is done with, and then publishes that.
void finish(command done);

} // namespace troupe::detail
