#include "runtime/core/completion.hpp"

namespace troupe::detail {

future<void> after(runtime_state& runtime, std::vector<command_id> commands, verdict judge) {
  auto made = runtime.make_promise<void>();
  const auto answered = made.first.answered();
  when_finished(
      std::move(commands),
      [answer = std::move(made.first), judge = std::move(judge)]() mutable {
        const bool awaited = judge && !answer.answered()->is_unwanted();
        if (const std::optional<error> why = awaited ? judge() : std::nullopt)
          answer.fail(*why);
        else
          answer.succeed();
      },
      answered);
  return std::move(made.second);
}

verdict verdict_of(const std::shared_ptr<const outcome>& result) {
  if (result == nullptr)
    return nullptr;
  return [result]() -> std::optional<error> {
    const error* why = result->failure.get();
    if (why == nullptr)
      return std::nullopt;
    note_read(*result);
    return *why;
  };
}

verdict verdict_of(stream_state& stream) {
  return [&stream, generation = stream.generation()]() -> std::optional<error> {
    if (const error* why = stream.device.lost.get())
      return *why;
    failure_tally found;
    if (generation == stream.generation())
      stream.unread.take_all(found);
    return found.to_error();
  };
}

verdict verdict_of(device_state& device) {
  return [&device]() -> std::optional<error> {
    if (const error* why = device.lost.get())
      return *why;
    failure_tally found;
    device.streams.for_each([&](stream_state& each) {
      each.unread_of_closed.take_all(found);
      each.unread.take_all(found);
    });
    return found.to_error();
  };
}

} // namespace troupe::detail
