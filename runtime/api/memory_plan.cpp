#include "troupe/memory_plan.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/fast_memory/plan_state.hpp"

namespace troupe {

memory_plan device::make_memory_plan(plan_options options) const {
  if (options.time_limit.count() < 0)
    throw error{errc::invalid_argument, "plan_options::time_limit is negative"};
  detail::ask_and_wait<detail::start_planner>(state().runtime.directory);
  memory_plan made;
  made.state_ = std::make_shared<detail::plan_state>(*this, options);
  return made;
}

planned_run memory_plan::begin_run(const stream& on) const {
  if (on.device() != state().owner)
    throw error{errc::invalid_argument, "a memory_plan of " + to_string(state().owner.place()) +
                                            " cannot run on a stream of another device"};
  return planned_run{std::make_unique<detail::run_state>(state_, on)};
}

future<void> memory_plan::sync() const {
  detail::runtime_state& runtime = detail::handle_access::state_of(state().owner).runtime;
  auto made = runtime.make_promise<void>();
  runtime.planner.send([answer = std::move(made.first)]() mutable { answer.succeed(); });
  return std::move(made.second);
}

plan_stats memory_plan::stats() const {
  const detail::plan_state& own = state();
  const std::uint64_t fast_bytes = own.fast_bytes.get(); // First, so that it is not the greater.
  return {.runs = own.runs.get(),
          .unplanned_runs = own.unplanned_runs.get(),
          .layouts = own.search->layouts_made.get(),
          .requested_bytes = own.requested_bytes.get(),
          .fast_bytes = fast_bytes,
          .outgrown_bytes = own.outgrown_bytes.get(),
          .blocked_bytes = own.blocked_bytes.get()};
}

detail::plan_state& memory_plan::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the memory_plan handle is empty"};
  return *state_;
}

planned_run::planned_run() noexcept = default;
planned_run::planned_run(std::unique_ptr<detail::run_state> state) noexcept
    : state_(std::move(state)) {}
planned_run::planned_run(planned_run&&) noexcept = default;
planned_run& planned_run::operator=(planned_run&&) noexcept = default;
planned_run::~planned_run() = default;

void planned_run::end() noexcept {
  state_.reset();
}

buffer planned_run::allocate(std::size_t bytes) {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the planned_run has ended"};
  return state_->allocate(bytes);
}

} // namespace troupe
