#include "runtime/core/completion.hpp"

namespace troupe::detail {

future<void> after(runtime_state& runtime, std::vector<command_id> commands,
                   std::shared_ptr<const first_error> verdict) {
  auto made = runtime.make_promise<void>();
  const auto answered = made.first.answered();
  when_finished(
      std::move(commands),
      [answer = std::move(made.first), verdict = std::move(verdict)]() mutable {
        if (const error* why = verdict ? verdict->get() : nullptr)
          answer.fail(*why);
        else
          answer.succeed();
      },
      answered);
  return std::move(made.second);
}

} // namespace troupe::detail
