#include "troupe/runtime.hpp"

#include "runtime/core/handle_access.hpp"
#include "runtime/lifecycle/lifecycle.hpp"
#include "runtime/reports/reports.hpp"

namespace troupe {
namespace {

using detail::ask_and_wait;
using detail::runtime_state;

} // namespace

runtime::runtime() : runtime(config{}) {}

runtime::runtime(config settings) : runtime(std::move(settings), nullptr) {}

runtime::runtime(config settings, caf::actor_system* hosts)
    : state_(detail::start_runtime(std::move(settings), hosts)) {}

runtime& runtime::operator=(runtime&& other) noexcept {
  runtime old{std::move(other)};
  std::swap(state_, old.state_);
  return *this;
}

runtime::~runtime() {
  shutdown();
}

device runtime::device() const {
  const config& settings = state().settings;
  if (!settings.device.empty())
    return device(settings.device);
  return settings.devices.empty() ? device(place{}) : device(settings.devices.front());
}

device runtime::device(std::string_view name) const {
  return device(place::parse(name));
}

device runtime::device(place where) const {
  where.pinned = false;
  return detail::handle_access::make_device(
      *ask_and_wait<detail::open_device>(state().directory, where, false));
}

std::vector<place> runtime::devices() const {
  return ask_and_wait<detail::list_devices>(state().directory);
}

std::string runtime::save_recording() const {
  if (!state().recorder)
    throw error{errc::not_supported,
                "the recorder is off; name a folder in config::recording or TROUPE_RECORDING"};
  detail::save_recording(state());
  return state().recorder->folder;
}

void runtime::shutdown() noexcept {
  if (state_ != nullptr)
    shut_down(state_);
}

runtime_state& runtime::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the runtime was moved from"};
  state_->check_process();
  return *state_;
}

} // namespace troupe
