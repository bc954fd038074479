#include "actors/stream/stream_actor.hpp"

#include "actors/shared/pinning.hpp"
#include "troupe/task.hpp"

namespace troupe::detail {
namespace {

/// Runs a stream's actor as jobs of the callback actor.
class guest_mailbox final : public receiver<stream_message> {
public:
  guest_mailbox(device_state& device, std::shared_ptr<stream_actor> logic) noexcept
      : device_(device), logic_(std::move(logic)) {}

  void receive(stream_message&& message) override {
    device_.runtime.continuations->send(nofail_job([&device = device_, logic = logic_, message] {
      const device_visit here{device};
      try {
        logic->receive(stream_message{message});
      } catch (...) {
        logic->died(cause_of_throw("a stream"));
      }
    }));
  }

private:
  device_state& device_;
  std::shared_ptr<stream_actor> logic_;
};

class actor_mail final : public stream_mail, public std::enable_shared_from_this<actor_mail> {
public:
  explicit actor_mail(stream_state& stream) noexcept
      : stream_mail(stream.device), stream_(stream) {}

private:
  std::unique_ptr<mailbox> make_actor() override {
    return stream_.device.runtime.actors->spawn<stream_message>(
        "troupe-stream", std::make_unique<stream_actor>(stream_, shared_from_this()));
  }

  std::unique_ptr<mailbox> make_threadless_actor() override {
    return std::make_unique<guest_mailbox>(
        stream_.device, std::make_shared<stream_actor>(stream_, shared_from_this()));
  }

  stream_state& stream_;
};

} // namespace

std::shared_ptr<stream_mail> stream_actor::make_mail(stream_state& stream) {
  return std::make_shared<actor_mail>(stream);
}

// While the head is parked the inbox does not rest, so further commands send no message.
void stream_actor::receive(stream_message&& /*message*/) {
  while (find_head()) {
    if (!can_issue_head())
      return stream_.parked.set(head_->result->command.number);
    issue_head();
  }
  issuer_.retire_if_done();
}

void stream_actor::died(const std::string& cause) {
  stream_.device.lose_with_actor(cause);
  self_->wake(); // To go on with the queue, under supervision.
  if (head_ == nullptr)
    return;
  issuer_.abandon(*head_);
  issuer_.pass_on(std::move(head_));
}

// It reads the turn anew after taking each command. If a borrower has yet to end that turn, it will
// then see the command's ticket, and wake this actor.
bool stream_actor::find_head() {
  while (head_ == nullptr) {
    if (!early_.empty() && early_.begin()->first == issuer_.next()) {
      head_ = std::move(early_.extract(early_.begin()).mapped());
      break;
    }
    if (arrived_ == nullptr)
      arrived_ = self_->take_or_rest();
    if (arrived_ == nullptr)
      return false;
    command_ptr first{std::exchange(arrived_, arrived_->next)};
    if (const std::uint64_t number = first->result->command.number; number == issuer_.next())
      head_ = std::move(first);
    else
      nofail([&] { early_.emplace_hint(early_.end(), number, std::move(first)); });
  }
  return true;
}

bool stream_actor::can_issue_head() {
  const std::uint64_t number = head_->result->command.number;
  if (head_->is_launched)
    return true;
  if (number > stream_.issue_limit())
    return false;
  const issuer::obstacle first = issuer_.obstacle_to(number, head_->waits);
  if (first.counter != nullptr) {
    first.counter->when(first.number, [self = self_] { self->wake(); });
    return false;
  }
  future_core* paging = head_->pages ? pin_pages(*head_) : nullptr;
  if (paging != nullptr && !paging->has_continuation())
    paging->then(nofail_job([self = self_] { self->wake(); }));
  return paging == nullptr;
}

void stream_actor::issue_head() {
  if (stream_.parked.get() != 0)
    stream_.parked.set(0);
  if (head_->lend)
    return std::exchange(head_.release()->lend, {})();
  if (!head_->is_launched) {
    issuer_.sit_out_capture();
    if (issuer_.begin(*head_) && head_->body)
      run_body();
  } else if (head_->event != nullptr) { // A capture has taken in the caller's event.
    issuer_.sit_out_capture();
  }
  issuer_.record_event(*head_);
  issuer_.pass_on(std::move(head_));
}

void stream_actor::run_body() {
  device_state& device = stream_.device;
  task_state state{stream_, issuer_.resources, *head_};
  task context{state};
  std::exception_ptr thrown;
  running_task = &state;
  try {
    head_->body(context);
  } catch (...) {
    thrown = std::current_exception();
  }
  running_task = nullptr;

  // Taken even after a throw, or the next task would get the blame.
  if (const status launched = device.driver->take_launch_error(); !launched) {
    const error why = device.fail(launched, "launching work");
    if (!thrown)
      thrown = std::make_exception_ptr(why);
  }
  state.check_hosts_launches(thrown);
  if (!device.driver->reactivate()) // The task may have left another device current.
    device.activate();
  if (thrown)
    issuer_.fail(state, thrown);
}

} // namespace troupe::detail
