// Runtimes of the program's own, the one that it shares with the C interface, and the end of both.

#include "troupe/runtime.hpp"

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "python/host/settings.hpp"
#include "troupe/detail/shared_runtime.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace troupe::python {
namespace {

/// A runtime that lasts until it is shut down, since its handles do not keep it.
class own_runtime : public std::enable_shared_from_this<own_runtime> {
public:
  explicit own_runtime(config settings) : running(std::move(settings)) {}

  /// The library's shutdown cannot be interrupted, so another thread makes the call.
  void begin_shutdown() {
    if (is_stopping_ || is_inherited())
      return;
    std::thread{[self = shared_from_this()] {
      self->running.shutdown();
      self->stopped.set();
    }}.detach();
    is_stopping_ = true;
  }

  void shut_down() {
    begin_shutdown();
    if (!in_task && !is_inherited())
      stopped.wait();
  }

  runtime running;
  event stopped;

private:
  [[nodiscard]] bool is_inherited() const noexcept { return born_ != fork_depth(); }

  unsigned born_ = fork_depth();
  bool is_stopping_ = false;
};

/// Under the GIL. It is never destroyed, since a destructor could wait for a Python task.
struct known_runtimes {
  std::vector<std::shared_ptr<own_runtime>> own;
  std::vector<device> shared_devices;
  bool shares_by_default = false;
};

known_runtimes& known() {
  static auto* const all = new known_runtimes;
  return *all;
}

/// Python's `Runtime`.
class runtime_handle {
public:
  runtime_handle(std::optional<bool> shared, const nb::kwargs& given)
      : settings_(config_from(given, config::from_env())) {
    if (shared.value_or(known().shares_by_default)) {
      join_shared(given);
      return;
    }
    own_ = without_gil([&] { return std::make_shared<own_runtime>(settings_); });
    std::erase_if(known().own, [](const auto& each) { return each->stopped.is_set(); });
    known().own.push_back(own_);
  }

  [[nodiscard]] bool is_shared() const noexcept { return own_ == nullptr; }
  [[nodiscard]] runtime& get() const { return own_ ? own_->running : detail::process_runtime(); }

  device open(nb::handle given) {
    std::optional<place> where;
    if (nb::isinstance<place>(given))
      where = nb::cast<place>(given);
    else if (nb::isinstance<nb::str>(given))
      where = place::parse(text_of(given));
    else if (!given.is_none())
      throw nb::type_error("a device is named by text such as \"cuda:0\", or by a Place");
    else if (!settings_.device.empty())
      where = place::parse(settings_.device);

    device opened = without_gil([&] { return where ? get().device(*where) : get().device(); });
    if (is_shared())
      note_shared(opened);
    return opened;
  }

  void shut_down() const {
    if (own_ != nullptr)
      own_->shut_down();
  }

private:
  /// A runtime that is running already can still be given limits, as each device is opened.
  void join_shared(const nb::kwargs& given) {
    if (without_gil([&] { return detail::start_process_runtime(settings_); }))
      return;
    for (const auto [key, value] : given)
      if (const std::string name{text_of(key)};
          name != "limit" && name != "limits" && name != "device")
        refuse("the shared runtime is running already, so it is too late to set " + name +
               "; make the Runtime before the first use of a GPU, or pass shared=False");
    if (given.contains("limit"))
      late_limit_ = settings_.limit;
    for (const auto& [name, size] : config_from(given, {}).limits)
      late_limits_.insert_or_assign(place::parse(name), size);
  }

  void note_shared(const device& opened) {
    if (std::ranges::count(known().shared_devices, opened) == 0)
      known().shared_devices.push_back(opened);
    const place where = opened.place();
    if (const auto limit = late_limits_.try_emplace(where, late_limit_).first->second) {
      without_gil([&] { opened.set_limit(*limit); });
      late_limits_[where].reset();
    }
  }

  config settings_;
  std::shared_ptr<own_runtime> own_;
  std::optional<memory_size> late_limit_;
  std::map<place, std::optional<memory_size>> late_limits_; // Empty once it has been set.
};

/// Python calls this while its threads can still take the GIL, so queued tasks get to run.
void end_interpreter() {
  const std::vector<std::shared_ptr<own_runtime>> running = known().own;
  for (const auto& each : running)
    each->begin_shutdown();
  try {
    for (const auto& each : running)
      each->shut_down();
    close_interpreter()->wait();
  } catch (const nb::python_error&) {
    // After Ctrl-C. The library's own exit function would wait for the same tasks.
    close_interpreter();
    std::atexit([] {
      std::fflush(nullptr);
      std::_Exit(128 + SIGINT);
    });
    throw;
  }
}

bool is_shared(const device& asked) {
  return std::ranges::count(known().shared_devices, asked) != 0;
}

} // namespace

void bind_runtime(nb::module_& module) {
  nb::class_<runtime_handle> bound{module, "Runtime", nb::is_final()};
  bound
      .def(nb::init<std::optional<bool>, const nb::kwargs&>(), nb::kw_only(),
           "shared"_a = nb::none(), "settings"_a)
      .def_prop_ro("shared", &runtime_handle::is_shared)
      .def("device", &runtime_handle::open, "name"_a = nb::none())
      .def("devices",
           [](const runtime_handle& self) {
             return without_gil([&] { return self.get().devices(); });
           })
      .def("save_recording",
           [](const runtime_handle& self) {
             const std::string folder = without_gil([&] { return self.get().save_recording(); });
             return nb::steal(PyUnicode_DecodeFSDefault(folder.c_str()));
           })
      .def("shutdown", &runtime_handle::shut_down);
  close_at_end_of_block(bound, "shutdown");

  nb::borrow<nb::class_<device>>(nb::type<device>()).def_prop_ro("shared", &is_shared);
  module.def("_share_by_default", [] { known().shares_by_default = true; });
  module.def("_end_interpreter", &end_interpreter);
}

} // namespace troupe::python
