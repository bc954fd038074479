#include "examples/script/session.hpp"

#include "examples/script/binding/function.hpp"

#include <algorithm>
#include <limits>

namespace script {

session::session(flags given) : flags_(given) {
  (void)settings_over({}); // So that no line of the script gets the blame for a variable.
}

void session::configure(troupe::config base) {
  if (runtime_)
    refuse("the runtime has started; configure it once, before asking for a device");
  troupe::config settings = settings_over(std::move(base));
  hold_back_time_ = settings.hold_back_time;
  runtime_.emplace(std::move(settings));
}

const troupe::runtime& session::runtime() {
  if (!runtime_)
    configure({});
  return *runtime_;
}

troupe::device session::open(std::optional<std::string_view> name) {
  troupe::device device = name ? runtime().device(*name) : runtime().device();
  opened_.emplace(device.place(), device);
  return device;
}

bool session::has_waiters() const {
  return std::ranges::any_of(opened_,
                             [](const auto& each) { return each.second.stats().waiters > 0; });
}

std::uint64_t session::paged_bytes() const {
  std::uint64_t total = 0;
  for (const auto& [where, device] : opened_) {
    const troupe::paging_stats now = device.stats().paging;
    total += now.loaded_bytes + now.saved_bytes + now.evicted_bytes;
  }
  return total;
}

void session::flush() const {
  // A request that can never fit takes the same way as any other, and changes nothing.
  for (const auto& [where, device] : opened_)
    device.async_allocate_pinned(std::numeric_limits<std::size_t>::max()).wait();
}

void session::shut_down() {
  backlog_.release_holds();
  if (runtime_)
    runtime_->shutdown();
}

troupe::config session::settings_over(troupe::config base) const {
  troupe::config settings = troupe::config::from_env(std::move(base));
  if (flags_.device)
    settings.device = to_string(*flags_.device);
  if (flags_.limit) {
    settings.limit = *flags_.limit;
    settings.limits.clear(); // One of these would take the flag's place on its device.
  }
  return settings;
}

} // namespace script
