#pragma once

#include "actors/shared/runtime_state.hpp"

#include <cstdint>
#include <map>
#include <memory>

namespace troupe::detail {

/// Runs a stream's tasks, and issues each command that it is sent when its turn has come.
/// A command whose dependency is not ready parks the head of the queue, never the actor.
class stream_actor final : public receiver<stream_message> {
public:
  stream_actor(stream_state& stream, std::shared_ptr<stream_mail> self) noexcept
      : stream_(stream), issuer_(stream.issuer), self_(std::move(self)) {}

  /// Mail that starts one on a thread of its own, when it is first needed.
  static std::shared_ptr<stream_mail> make_mail(stream_state& stream);

  void start() override { stream_.device.activate(); }
  void receive(stream_message&& message) override;
  void died(const std::string& cause) override;

private:
  bool find_head();
  bool can_issue_head();
  void issue_head();
  void run_body();

  stream_state& stream_;
  issuer& issuer_;
  std::shared_ptr<stream_mail> self_;

  command_ptr head_;                           // The one whose turn it is.
  command* arrived_ = nullptr;                 // A chain from the inbox.
  std::map<std::uint64_t, command_ptr> early_; // Callers that race can arrive out of order.
};

} // namespace troupe::detail
