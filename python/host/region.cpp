#include "python/host/arguments.hpp"
#include "python/host/buffer.hpp"
#include "python/host/future.hpp"
#include "python/host/task.hpp"

namespace troupe::python {
namespace {

region_handle make_region_on(const device& self, const std::string& name, int priority,
                             const budget* given, const std::string& on_eviction) {
  const budget charged = budget_from(given);
  const region_options options{
      priority, given != nullptr ? &charged : nullptr,
      static_cast<eviction>(choose("on_eviction", on_eviction, {"save", "discard"}))};
  return {without_gil([&] { return self.make_region(name, options); }), self};
}

/// A held region's new buffer gets memory at once, and so may wait for other regions' commands.
template <class Fn>
buffer_handle add_to(const region_handle& self, Fn make) {
  const auto add = [kept = region{self}, make = std::move(make)] { return make(kept); };
  return {current_task() != nullptr ? ask_for_memory(add) : call_aside(add), self.device};
}

} // namespace

void bind_region(nb::module_& module) {
  close_at_end_of_block(
      nb::class_<residency>(module, "Residency", nb::is_final()).def("close", [](residency& self) {
        self = {};
      }));

  nb::class_<region_handle>(module, "Region", nb::is_final(), nb::is_weak_referenceable())
      .def_prop_ro("name", [](const region_handle& self) { return self.name(); })
      .def("stats", [](const region_handle& self) { return self.stats(); })
      .def("evict", [](const region_handle& self) { return to_python(self.evict()); })
      .def(
          "allocate",
          [](const region_handle& self, nb::handle size) {
            return add_to(
                self, [bytes = bytes_from(size)](const region& to) { return to.allocate(bytes); });
          },
          "size"_a)
      .def(
          "load",
          [](const region_handle& self, nb::handle path, nb::handle offset, nb::handle size) {
            return add_to(self, [file = path_from(path), part = range_from(offset, size)](
                                    const region& to) { return to.load(file, part); });
          },
          "path"_a, nb::kw_only(), "offset"_a = 0, "size"_a = nb::none())
      .def(
          "restore",
          [](const region_handle& self, std::optional<double> timeout, int priority) {
            return to_python(self.restore(wait_options_from(timeout, priority)));
          },
          nb::kw_only(), "timeout"_a = nb::none(), "priority"_a = 0)
      .def(
          "hold",
          [](const region_handle& self, const std::string& mode, std::optional<double> timeout,
             int priority) {
            return to_python(self.hold(mode_named(mode), wait_options_from(timeout, priority)));
          },
          "mode"_a = "write", nb::kw_only(), "timeout"_a = nb::none(), "priority"_a = 0);

  nb::borrow<nb::class_<device>>(nb::type<device>())
      .def("make_region", &make_region_on, "name"_a, nb::kw_only(), "priority"_a = 0,
           "budget"_a = nb::none(), "on_eviction"_a = "save");
}

} // namespace troupe::python
