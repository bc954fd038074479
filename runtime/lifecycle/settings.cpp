#include "runtime/lifecycle/settings.hpp"

#include "base/text.hpp"
#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>

#include <unistd.h>

#include <array>
#include <set>

namespace troupe {
namespace {

constexpr std::size_t largest_bound = std::size_t{1} << 24;
constexpr std::string_view limit_prefix = "TROUPE_LIMIT_";

/// Puts the name of a setting in front of whatever is wrong with it.
template <class Fn>
void blame(std::string_view setting, Fn check) {
  try {
    check();
  } catch (const error& why) {
    throw error{errc::invalid_argument, fmt::format("{}: {}", setting, why.what())};
  }
}

[[noreturn]] void refuse(std::string_view value, std::string_view expected) {
  throw error{errc::invalid_argument, fmt::format(R"("{}" is not {})", value, expected)};
}

std::optional<bool> as_switch(std::string_view value) {
  const std::string word = detail::folded(value);
  if (word == "1" || word == "on" || word == "true" || word == "yes")
    return true;
  if (word == "0" || word == "off" || word == "false" || word == "no")
    return false;
  return std::nullopt;
}

bool parse_switch(std::string_view value) {
  if (const auto on = as_switch(value))
    return *on;
  refuse(value, "on or off (nor 1 or 0, true or false, yes or no)");
}

/// Nobody who writes "off" or "1" here wants a folder of that name.
std::string_view parse_folder(std::string_view value) {
  const auto on = as_switch(value);
  if (on == true)
    refuse(value, "a folder; name one, such as ./recordings");
  return on ? "" : value;
}

log_level parse_level(std::string_view value) {
  constexpr std::array names{"debug", "info", "warning", "error", "off"};
  const std::string word = detail::folded(value);
  const auto* found = std::ranges::find(names, word == "warn" ? "warning" : word);
  if (found == names.end())
    refuse(value, "debug, info, warning, error or off");
  return static_cast<log_level>(found - names.begin());
}

std::size_t parse_bound(std::string_view value) {
  const auto count = detail::to_number<std::size_t>(value);
  if (!count || *count < 1 || *count > largest_bound)
    refuse(value, fmt::format("a number from 1 to {}", largest_bound));
  return *count;
}

/// Reads "cuda:1, cuda:3". A bare number is of the kind before it, as in "cuda:1,3".
std::vector<std::string> parse_devices(std::string_view list) {
  std::vector<std::string> names;
  std::optional<place> last;
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find_first_of(",; \t"));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    if (name.empty())
      continue;
    const auto index = detail::to_number<std::uint16_t>(name);
    last = last && index ? place{last->kind, *index} : place::parse(name);
    names.push_back(to_string(*last));
  }
  if (names.empty())
    refuse(list, "a list of devices");
  return names;
}

/// `device` is the end of a variable's name, such as "CUDA_1".
void set_device_limit(config& settings, std::string device, std::string_view value) {
  std::ranges::replace(device, '_', ':');
  const place where = place::parse(device);
  std::erase_if(settings.limits, [&](const auto& old) { return place::parse(old.first) == where; });
  settings.limits.emplace(to_string(where), memory_size::parse(value));
}

void apply(config& settings, std::string_view name, std::string_view value) {
  if (name == "TROUPE_DEVICE")
    settings.device = to_string(place::parse(value));
  else if (name == "TROUPE_DEVICES")
    settings.devices = parse_devices(value);
  else if (name == "TROUPE_LIMIT")
    settings.limit = memory_size::parse(value);
  else if (name.starts_with(limit_prefix))
    set_device_limit(settings, std::string{name.substr(limit_prefix.size())}, value);
  else if (name == "TROUPE_PINNED_LIMIT")
    settings.pinned_limit = memory_size::parse(value);
  else if (name == "TROUPE_RELEASE_THRESHOLD")
    settings.release_threshold = memory_size::parse(value);
  else if (name == "TROUPE_MAX_BACKLOG")
    settings.max_backlog = parse_bound(value);
  else if (name == "TROUPE_MAX_STAGING")
    settings.max_staging = memory_size::parse(value);
  else if (name == "TROUPE_MAX_WAITERS")
    settings.max_waiters = parse_bound(value);
  else if (name == "TROUPE_SHORTCUT")
    settings.shortcut = parse_switch(value);
  else if (name == "TROUPE_VIRTUAL_MEMORY")
    settings.virtual_memory = parse_switch(value);
  else if (name == "TROUPE_CACHING")
    settings.caching = parse_switch(value);
  else if (name == "TROUPE_CUDA_LIBRARY")
    settings.cuda_library = value;
  else if (name == "TROUPE_HIP_LIBRARY")
    settings.hip_library = value;
  else if (name == "TROUPE_XPU_LIBRARY")
    settings.xpu_library = value;
  else if (name == "TROUPE_RECORDING")
    settings.recording = parse_folder(value);
  else if (name == "TROUPE_MAX_RECORDING")
    settings.max_recording = memory_size::parse(value);
  else if (name == "TROUPE_LOG_LEVEL")
    settings.log_level = parse_level(value);
}

} // namespace

config config::from_env() {
  return from_env({});
}

config config::from_env(config base) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('='));
    if (name == variable)
      continue;
    if (const auto value = detail::trimmed(variable.substr(name.size() + 1)); !value.empty())
      blame(name, [&] { apply(base, name, value); });
  }
  return base;
}

void detail::validate(const config& settings) {
  if (!settings.device.empty())
    blame("config::device", [&] { place::parse(settings.device); });
  for (const std::string& name : settings.devices)
    blame("config::devices", [&] { place::parse(name); });
  blame("config::max_backlog", [&] { parse_bound(std::to_string(settings.max_backlog)); });
  blame("config::max_waiters", [&] { parse_bound(std::to_string(settings.max_waiters)); });
  blame("config::limits", [&] {
    std::set<place> seen;
    for (const auto& [name, limit] : settings.limits)
      if (!seen.insert(place::parse(name)).second)
        refuse(name, "the only name given for its device");
  });
  if (settings.log_level < log_level::debug || settings.log_level > log_level::off)
    throw error{errc::invalid_argument, "config::log_level: not one of the levels"};
}

} // namespace troupe
