#include "troupe/mark.hpp"

#include "runtime/core/completion.hpp"

namespace troupe {

bool mark::finished() const noexcept {
  return outcome_ == nullptr || has_finished(outcome_->command);
}

future<void> mark::sync() const {
  if (outcome_ != nullptr)
    return after(*runtime_, {outcome_->command}, verdict_of(outcome_));
  auto done = std::make_shared<detail::future_state<void>>();
  done->succeed();
  return future<void>{std::move(done)};
}

} // namespace troupe
