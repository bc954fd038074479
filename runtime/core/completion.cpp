#include "runtime/core/completion.hpp"

namespace troupe::detail {
namespace {

/// `take` gathers the unread failures that the sync is for.
template <class Fn>
verdict verdict_of_sync(device_state& device, Fn take) {
  return [&device, take](future_core& answer) {
    if (const error* why = device.lost.get()) {
      answer.fail(*why);
      return;
    }
    failure_tally found;
    take(found);
    if (const std::optional<error> why = found.to_error())
      answer.fail(*why);
  };
}

} // namespace

future<void> after(runtime_state& runtime, std::vector<command_id> commands, verdict judge) {
  const auto state = runtime.make_future_state<void>();
  when_finished(
      std::move(commands),
      [state, answer = promise<void>{state}, judge = std::move(judge)]() mutable {
        if (judge && !state->is_unwanted())
          judge(*state);
        answer.succeed(); // Unless that has failed it.
      },
      state);
  return future<void>{state};
}

verdict verdict_of(const std::shared_ptr<const outcome>& result) {
  if (result == nullptr)
    return nullptr;
  return [result](future_core& answer) { pass_failure(*result, answer); };
}

verdict verdict_of(stream_state& stream) {
  return verdict_of_sync(stream.device, [&stream, own = stream.generation()](failure_tally& found) {
    if (own == stream.generation())
      stream.unread.take_all(found);
  });
}

verdict verdict_of(device_state& device) {
  return verdict_of_sync(device, [&device](failure_tally& found) {
    device.streams.for_each([&](stream_state& each) {
      each.unread_of_closed.take_all(found);
      each.unread.take_all(found);
    });
  });
}

} // namespace troupe::detail
