#include "python/host/settings.hpp"

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"

namespace troupe::python {
namespace {

class setting_reader {
public:
  setting_reader(std::string name, nb::handle value) : name_(std::move(name)), value_(value) {}

  /// Returns whether it is one of the settings.
  bool lay_over(config& all) const {
    return take("device", all.device) || take("devices", all.devices) || take("limit", all.limit) ||
           take("limits", all.limits) || take("pinned_limit", all.pinned_limit) ||
           take("release_threshold", all.release_threshold) ||
           take("max_backlog", all.max_backlog) || take("max_staging", all.max_staging) ||
           take("max_waiters", all.max_waiters) || take("hold_back_time", all.hold_back_time) ||
           take("host_limit", all.host_limit) || take("shortcut", all.shortcut) ||
           take("virtual_memory", all.virtual_memory) || take("caching", all.caching) ||
           take("max_recording", all.max_recording) || take("log_level", all.log_level) ||
           take_path("spill_directory", all.spill_directory) ||
           take_path("cuda_library", all.cuda_library) ||
           take_path("hip_library", all.hip_library) || take_path("xpu_library", all.xpu_library) ||
           take_path("recording", all.recording);
  }

private:
  template <class T>
  bool take(std::string_view name, T& field) const {
    if (name == name_)
      read_into(field);
    return name == name_;
  }

  bool take_path(std::string_view name, std::string& field) const {
    if (name == name_)
      field = path_from(value_);
    return name == name_;
  }

  template <class T>
  T cast_to(nb::handle value) const {
    T result{};
    if (!nb::try_cast(value, result))
      throw nb::type_error(("the setting " + name_ + " cannot be " + repr_of(value_)).c_str());
    return result;
  }

  template <class T>
  void read_into(T& field) const {
    field = cast_to<T>(value_);
  }

  void read_into(memory_size& field) const { field = memory_size_from(value_); }

  void read_into(std::map<std::string, memory_size>& field) const {
    if (!nb::hasattr(value_, "keys"))
      throw nb::type_error("the setting limits maps names of devices to sizes");
    nb::dict sizes;
    sizes.update(value_);
    for (const auto [name, size] : sizes)
      field.insert_or_assign(cast_to<std::string>(name), memory_size_from(size));
  }

  void read_into(std::chrono::milliseconds& field) const {
    const std::chrono::duration<double> given{
        checked_seconds(cast_to<double>(value_), name_.c_str())};
    field = std::chrono::round<std::chrono::milliseconds>(
        std::chrono::duration<double, std::nano>{saturating_duration{given}.count()});
  }

  void read_into(log_level& field) const {
    field = static_cast<log_level>(choose(name_.c_str(), cast_to<std::string>(value_),
                                          {"debug", "info", "warning", "error", "off"}));
  }

  std::string name_;
  nb::handle value_;
};

} // namespace

config config_from(const nb::kwargs& given, config base) {
  // A limit for every device replaces those that the environment gives to some.
  if (given.contains("limit"))
    base.limits.clear();
  for (const auto [key, value] : given) {
    const std::string name{text_of(key)};
    if (!setting_reader{name, value}.lay_over(base))
      throw nb::type_error(("Runtime has no setting \"" + name + "\"").c_str());
  }
  return base;
}

} // namespace troupe::python
