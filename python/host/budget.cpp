#include "python/host/arguments.hpp"
#include "python/host/future.hpp"
#include "troupe/device.hpp"

namespace troupe::python {
namespace {

// Each works on a copy of the handle, which another thread may close once the GIL is released.

void set_budget_limit(const budget& self, nb::handle limit, nb::handle guaranteed) {
  const memory_size size = memory_size_from(limit);
  if (guaranteed.is_none())
    return without_gil([&, kept = self] { kept.set_limit(size); });
  const memory_size share = memory_size_from(guaranteed);
  without_gil([&, kept = self] { kept.set_limit(size, share); });
}

template <auto Request>
future_handle ask_budget(const budget& self, nb::handle size, std::optional<double> timeout,
                         int priority) {
  const std::size_t bytes = bytes_from(size);
  const wait_options options = wait_options_from(timeout, priority);
  return to_python(without_gil([&, kept = self] { return (kept.*Request)(bytes, options); }));
}

} // namespace

void bind_budget(nb::module_& module) {
  nb::class_<budget> bound{module, "Budget", nb::is_final()};
  bound.def_prop_ro("name", &budget::name)
      .def("stats", &budget::stats)
      .def("set_limit", &set_budget_limit, "limit"_a, nb::kw_only(), "guaranteed"_a = nb::none())
      .def("reserve", &ask_budget<&budget::reserve>, "size"_a, nb::kw_only(),
           "timeout"_a = nb::none(), "priority"_a = 0)
      .def("resize", &ask_budget<&budget::resize>, "size"_a, nb::kw_only(),
           "timeout"_a = nb::none(), "priority"_a = 0)
      .def("close", [](budget& self) { self = {}; });
  close_at_end_of_block(bound);
  compare_as_handles(bound);

  nb::borrow<nb::class_<device>>(nb::type<device>())
      .def(
          "make_budget",
          [](const device& self, const std::string& name, nb::handle limit, nb::handle guaranteed,
             bool clears_memory) {
            const memory_size size = memory_size_from(limit);
            const budget_options options{clears_memory, memory_size_from(guaranteed)};
            return without_gil([&] { return self.make_budget(name, size, options); });
          },
          "name"_a, "limit"_a, nb::kw_only(), "guaranteed"_a = 0, "clears_memory"_a = true);
}

} // namespace troupe::python
