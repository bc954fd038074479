#pragma once

#include "actors/shared/runtime_state.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

namespace troupe::detail {

/// Owns a stream's resources, and issues its commands in the order of their numbers.
/// A command whose dependency is not ready parks the head of the queue, never the actor.
class stream_actor final : public receiver<stream_message> {
public:
  stream_actor(stream_state& stream, std::shared_ptr<address<stream_message>> self);

  /// Starts one on a thread of its own.
  static std::shared_ptr<address<stream_message>> spawn(stream_state& stream);

  void start() override { device_.activate(); }
  void receive(stream_message&& message) override;
  void died(const std::string& cause) override;

private:
  void handle(command submitted);
  void handle(dependency_ready);
  void handle(finish_stream finishing);

  bool can_issue(const command& head);
  bool passed(progress& fence, std::uint64_t number);
  void issue(command& head);
  void pass_on(native_event event);
  void issue_waits(const command& head);
  void run(command& head);
  void run_body(command& head);
  native_event record_event(const command& head);
  status wait_for_work();
  bool sit_out_capture();
  void retire();

  stream_state& stream_;
  device_state& device_;
  driver& driver_;
  native_stream native_;
  stream_resources resources_;
  std::shared_ptr<address<stream_message>> self_;
  std::unique_ptr<receiver<watcher_message>> watcher_; // Started with the first command.

  std::map<std::uint64_t, command> queue_; // Callers that race can arrive out of order.
  std::optional<command> in_hand_;         // The one that is being issued.
  std::uint64_t next_;
  std::optional<std::uint64_t> last_;
  bool parked_ = false;
  bool retired_ = false;
};

} // namespace troupe::detail
