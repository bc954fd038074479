#include "runtime/lifecycle/settings.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>

#include <unistd.h>

#include <array>
#include <set>

namespace troupe {
namespace {

constexpr std::size_t largest_bound = std::size_t{1} << 24;
constexpr std::size_t least_page = 4096;
constexpr std::size_t largest_device = std::size_t{1} << 46;
constexpr std::string_view limit_prefix = "TROUPE_LIMIT_";

/// How the names begin that troupe's scripts, tests and simulator read.
constexpr std::array others_names{"TROUPE_SIM_", "TROUPE_TEST_", "TROUPE_TORCH_VERSION",
                                  "TROUPE_WERROR"};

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

std::chrono::milliseconds parse_milliseconds(std::string_view value) {
  constexpr std::chrono::milliseconds longest = std::chrono::days{1};
  const auto count = detail::to_number<std::int64_t>(value);
  if (!count || *count < 1 || *count > longest.count())
    refuse(value, fmt::format("a number of milliseconds from 1 to {}", longest.count()));
  return std::chrono::milliseconds{*count};
}

/// Nothing could be allocated under a smaller one, so its unit has been forgotten.
memory_size checked_limit(memory_size limit) {
  if (const std::size_t bytes = limit.bytes_of(largest_device); bytes < least_page)
    throw error{errc::invalid_argument,
                fmt::format("a limit of {} is less than one page of {}; write it like 100%, 80%, "
                            "512MiB or 1.5 GB",
                            format_bytes(bytes), format_bytes(least_page))};
  return limit;
}

/// A program may do without pinned memory.
memory_size checked_pinned_limit(memory_size limit) {
  return limit.bytes_of(largest_device) == 0 ? limit : checked_limit(limit);
}

memory_size parse_limit(std::string_view value) {
  return checked_limit(memory_size::parse(value));
}

memory_size parse_pinned_limit(std::string_view value) {
  return checked_pinned_limit(memory_size::parse(value));
}

std::string parse_device(std::string_view value) {
  return to_string(place::parse(value));
}

std::string_view parse_path(std::string_view value) {
  return value;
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
  settings.limits.emplace(to_string(where), parse_limit(value));
}

struct variable {
  std::string_view name;
  void (*apply)(config& settings, std::string_view value);
};

template <auto Field, auto Parse>
void assign(config& settings, std::string_view value) {
  settings.*Field = Parse(value);
}

constexpr auto variables = std::to_array<variable>({
    {"TROUPE_DEVICE", assign<&config::device, parse_device>},
    {"TROUPE_DEVICES", assign<&config::devices, parse_devices>},
    {"TROUPE_LIMIT", assign<&config::limit, parse_limit>},
    {"TROUPE_PINNED_LIMIT", assign<&config::pinned_limit, parse_pinned_limit>},
    {"TROUPE_RELEASE_THRESHOLD", assign<&config::release_threshold, memory_size::parse>},
    {"TROUPE_MAX_BACKLOG", assign<&config::max_backlog, parse_bound>},
    {"TROUPE_MAX_STAGING", assign<&config::max_staging, memory_size::parse>},
    {"TROUPE_MAX_WAITERS", assign<&config::max_waiters, parse_bound>},
    {"TROUPE_HOLD_BACK_MS", assign<&config::hold_back_time, parse_milliseconds>},
    {"TROUPE_HOST_LIMIT", assign<&config::host_limit, memory_size::parse>},
    {"TROUPE_SPILL_DIRECTORY", assign<&config::spill_directory, parse_path>},
    {"TROUPE_SHORTCUT", assign<&config::shortcut, parse_switch>},
    {"TROUPE_VIRTUAL_MEMORY", assign<&config::virtual_memory, parse_switch>},
    {"TROUPE_CACHING", assign<&config::caching, parse_switch>},
    {"TROUPE_CUDA_LIBRARY", assign<&config::cuda_library, parse_path>},
    {"TROUPE_HIP_LIBRARY", assign<&config::hip_library, parse_path>},
    {"TROUPE_XPU_LIBRARY", assign<&config::xpu_library, parse_path>},
    {"TROUPE_RECORDING", assign<&config::recording, parse_folder>},
    {"TROUPE_MAX_RECORDING", assign<&config::max_recording, memory_size::parse>},
    {"TROUPE_LOG_LEVEL", assign<&config::log_level, parse_level>},
});

/// Returns whether the name is a setting's. A blank value changes nothing.
bool apply(config& settings, std::string_view name, std::string_view value) {
  const auto* known = std::ranges::find(variables, name, &variable::name);
  if (known == variables.end() && !name.starts_with(limit_prefix))
    return false;
  if (value.empty())
    return true;
  blame(name, [&] {
    if (known != variables.end())
      known->apply(settings, value);
    else
      set_device_limit(settings, std::string{name.substr(limit_prefix.size())}, value);
  });
  return true;
}

bool is_meant_as_setting(std::string_view name) {
  return detail::folded(name).starts_with("troupe_") &&
         std::ranges::none_of(others_names, [&](const char* own) { return name.starts_with(own); });
}

void warn_of(const std::vector<std::string_view>& unknown, const config& settings) {
  std::string names;
  for (const variable& each : variables)
    names += fmt::format("{}, ", each.name);
  const detail::logger log{settings};
  for (const std::string_view name : unknown)
    log.write(log_level::warning,
              fmt::format("{} is not a setting, and is ignored; the settings are {}and a device's "
                          "own limit, such as {}CUDA_0",
                          name, names, limit_prefix));
}

} // namespace

config config::from_env() {
  return from_env({});
}

config config::from_env(config base) {
  std::vector<std::string_view> unknown;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const std::string_view name = line.substr(0, line.find('='));
    if (name != line && is_meant_as_setting(name) &&
        !apply(base, name, detail::trimmed(line.substr(name.size() + 1))))
      unknown.push_back(name);
  }
  if (!unknown.empty())
    warn_of(unknown, base); // Only now is the log's level known.
  return base;
}

void detail::validate(const config& settings) {
  if (!settings.device.empty())
    blame("config::device", [&] { place::parse(settings.device); });
  for (const std::string& name : settings.devices)
    blame("config::devices", [&] { place::parse(name); });
  blame("config::max_backlog", [&] { parse_bound(std::to_string(settings.max_backlog)); });
  blame("config::max_waiters", [&] { parse_bound(std::to_string(settings.max_waiters)); });
  blame("config::hold_back_time",
        [&] { parse_milliseconds(std::to_string(settings.hold_back_time.count())); });
  blame("config::limit", [&] { checked_limit(settings.limit); });
  blame("config::pinned_limit", [&] { checked_pinned_limit(settings.pinned_limit); });
  blame("config::limits", [&] {
    std::set<place> seen;
    for (const auto& [name, limit] : settings.limits) {
      if (!seen.insert(place::parse(name)).second)
        refuse(name, "the only name given for its device");
      checked_limit(limit);
    }
  });
  if (settings.log_level < log_level::debug || settings.log_level > log_level::off)
    throw error{errc::invalid_argument, "config::log_level: not one of the levels"};
}

} // namespace troupe
