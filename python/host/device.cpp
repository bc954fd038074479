#include "troupe/device.hpp"
#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "python/host/future.hpp"

#include <array>

namespace troupe::python {
namespace {

void bind_place(nb::module_& module) {
  nb::class_<place>(module, "Place", nb::is_final())
      .def(
          "__init__",
          [](place* self, const std::string& name) { new (self) place{place::parse(name)}; },
          "name"_a)
      .def_prop_ro("kind",
                   [](const place& self) {
                     constexpr std::array names{"cpu", "cuda", "hip", "xpu"};
                     return names.at(static_cast<std::size_t>(self.kind));
                   })
      .def_ro("index", &place::index)
      .def_ro("pinned", &place::pinned)
      .def_prop_ro("on_host", &place::on_host)
      .def(
          "__eq__", [](const place& a, const place& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const place& self) { return self.index; })
      .def("__str__", [](const place& self) { return to_string(self); })
      .def("__repr__", [](const place& self) { return "<troupe.Place " + to_string(self) + ">"; });
}

void bind_device_streams(nb::class_<device> bound) {
  bound
      .def(
          "make_stream",
          [](const device& self, int priority, const std::string& name) {
            return without_gil([&] { return self.make_stream({priority, name}); });
          },
          nb::kw_only(), "priority"_a = 0, "name"_a = "")
      .def(
          "adopt_stream",
          [](const device& self, std::uintptr_t native) {
            return without_gil([&] { return self.adopt_stream(pointer_at(native)); });
          },
          "native"_a)
      .def(
          "find_stream",
          [](const device& self, std::uintptr_t native) {
            const stream found = without_gil([&] { return self.find_stream(pointer_at(native)); });
            return found ? std::optional{found} : std::nullopt;
          },
          "native"_a)
      .def(
          "set_default_stream",
          [](const device& self, const stream* replacement) {
            if (replacement != nullptr && !*replacement)
              refuse("the stream is closed");
            const stream kept = replacement != nullptr ? *replacement : stream{};
            without_gil([&] { self.set_default_stream(kept); });
          },
          "replacement"_a.none());
}

} // namespace

void bind_device(nb::module_& module) {
  bind_place(module);

  nb::class_<device> bound{module, "Device", nb::is_final(), nb::is_weak_referenceable()};
  bound.def_prop_ro("place", &device::place)
      .def("properties", &device::properties)
      .def("stats", &device::stats)
      .def("reset_peaks", &device::reset_peaks)
      .def("health",
           [](const device& self) {
             constexpr std::array names{"serving", "lost", "shut_down"};
             return names.at(static_cast<std::size_t>(self.health()));
           })
      .def("blocks", [](const device& self) { return without_gil([&] { return self.blocks(); }); })
      .def("evictions",
           [](const device& self) { return without_gil([&] { return self.evictions(); }); })
      .def("sync", [](const device& self) { return to_python(self.sync()); })
      .def("drain", [](const device& self) { return to_python(self.drain()); })
      .def("trim", [](const device& self) { return to_python(self.trim()); })
      .def("pressure", [](const device& self) { return to_python(self.pressure()); })
      .def("lost", [](const device& self) { return to_python(self.lost(), &exception_for); })
      .def(
          "set_limit",
          [](const device& self, nb::handle limit) {
            without_gil([&, size = memory_size_from(limit)] { self.set_limit(size); });
          },
          "limit"_a)
      .def(
          "grant_peer",
          [](const device& self, const device& peer) {
            without_gil([&] { self.grant_peer(peer); });
          },
          "peer"_a)
      .def(
          "save_snapshot",
          [](const device& self, nb::handle path) {
            without_gil([&, file = path_from(path)] { self.save_snapshot(file); });
          },
          "path"_a)
      .def("__repr__",
           [](const device& self) { return "<troupe.Device " + to_string(self.place()) + ">"; });
  compare_as_handles(bound);
  bind_device_streams(bound);
}

} // namespace troupe::python
