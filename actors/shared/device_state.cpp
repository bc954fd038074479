#include "actors/shared/device_state.hpp"

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

device_state::device_state(runtime_state& runtime, place where,
                           std::unique_ptr<detail::driver> driver)
    : runtime(runtime), where(where), driver(std::move(driver)) {}

void device_state::activate() {
  const status active = driver->activate();
  if (active)
    return;
  lose(active);
  (void)driver->activate(); // Its last calls would otherwise go to whichever device is the default.
}

error device_state::fail(const status& result, std::string_view doing) {
  if (result.code != status::lost)
    return result.as_error(std::string{doing} + " on " + to_string(where));
  lose(result);
  return *lost.get();
}

void device_state::gave_back(const status& result, std::string_view what) {
  if (!result && lost.get() == nullptr)
    runtime.log.write(log_level::warning, fail(result, "freeing " + std::string{what}).what());
}

void device_state::lose(const status& result) {
  lose(nofail([&] { return result.text(); }));
}

void device_state::lose(const std::string& cause) {
  if (lost.get() != nullptr)
    return;
  main_memory
      .block_shortcut(); // First, so that nobody who has heard of the loss gets a cached block.
  pinned_memory.block_shortcut();
  const error why = nofail([&] {
    return error{errc::device_lost, to_string(where) + " is lost: " + cause};
  });
  if (!lost.set(why))
    return;
  runtime.log.write(log_level::error, why.what());
  actor.send(device_faulted{});
}

void device_state::lose_with_actor(const std::string& cause) {
  lose(cause);
  runtime.log.guard("the driver", [this] { activate(); });
}

status device_state::wait_between_captures() {
  status waited;
  ask<void>([&](promise<void> done) {
    reaper.send(reap{[&] { waited = driver->wait_for_device(); },
                     [done = std::move(done)]() mutable { done.succeed(); }});
  });
  return waited;
}

bool device_state::may_be_busy() const noexcept {
  return streams.find([](const stream_state& stream) {
    return !stream.timeline.finished.reached(stream.timeline.submitted()) ||
           (stream.has_host_launches() && stream.handle_count() != 0);
  }) != nullptr;
}

bool device_state::host_capture_ended() noexcept {
  std::size_t open = host_captures_;
  while (open != 0 && !host_captures_.compare_exchange_weak(open, open - 1)) {
  }
  return open != 0;
}

} // namespace troupe::detail
