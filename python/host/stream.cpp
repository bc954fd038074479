// A stream's own members, and allocation on streams and devices.

#include "python/host/arguments.hpp"
#include "python/host/buffer.hpp"
#include "python/host/future.hpp"
#include "python/host/task.hpp"

namespace troupe::python {
namespace {

// Each works on a copy of the handle, which another thread may close once the GIL is released.

buffer_handle allocate_on(const stream& self, nb::handle size, const budget* given) {
  const std::size_t bytes = bytes_from(size);
  const budget charged = budget_from(given);
  const stream on = self;
  return {
      ask_for_memory([&] { return charged ? on.allocate(bytes, charged) : on.allocate(bytes); }),
      on.device()};
}

std::optional<buffer_handle> try_allocate_on(const stream& self, nb::handle size,
                                             const budget* given) {
  const std::size_t bytes = bytes_from(size);
  const budget charged = budget_from(given);
  const stream on = self;
  std::optional<buffer> made = ask_for_memory(
      [&] { return charged ? on.try_allocate(bytes, charged) : on.try_allocate(bytes); });
  if (!made)
    return std::nullopt;
  return buffer_handle{std::move(*made), on.device()};
}

future_handle future_of_buffer(future<buffer> pending, const device& owner) {
  return to_python(std::move(pending), [owner](buffer made) {
    return buffer_handle{std::move(made), owner};
  });
}

future_handle async_allocate_on(const stream& self, nb::handle size, const budget* given,
                                std::optional<double> timeout, int priority) {
  const budget charged = budget_from(given);
  const wait_options options = wait_options_from(timeout, priority, charged ? &charged : nullptr);
  const stream on = self;
  if (!nb::isinstance<nb::list>(size) && !nb::isinstance<nb::tuple>(size)) {
    const std::size_t bytes = bytes_from(size);
    return future_of_buffer(ask_for_memory([&] { return on.async_allocate(bytes, options); }),
                            on.device());
  }

  std::vector<std::size_t> sizes;
  for (const nb::handle each : nb::tuple{size})
    sizes.push_back(bytes_from(each));
  return to_python(ask_for_memory([&] { return on.async_allocate(sizes, options); }),
                   [owner = on.device()](std::vector<buffer> made) {
                     std::vector<buffer_handle> all;
                     all.reserve(made.size());
                     for (buffer& each : made)
                       all.emplace_back(std::move(each), owner);
                     return all;
                   });
}

stream default_stream_of(const device& self) {
  return without_gil([&] { return self.default_stream(); });
}

void bind_device_allocation() {
  nb::borrow<nb::class_<device>>(nb::type<device>())
      .def("default_stream", &default_stream_of)
      .def(
          "allocate",
          [](const device& self, nb::handle size) {
            return allocate_on(default_stream_of(self), size, nullptr);
          },
          "size"_a)
      .def(
          "try_allocate",
          [](const device& self, nb::handle size) {
            return try_allocate_on(default_stream_of(self), size, nullptr);
          },
          "size"_a)
      .def(
          "allocate_pinned",
          [](const device& self, nb::handle size) {
            const std::size_t bytes = bytes_from(size);
            return buffer_handle{ask_for_memory([&] { return self.allocate_pinned(bytes); }), self};
          },
          "size"_a)
      .def(
          "async_allocate_pinned",
          [](const device& self, nb::handle size, std::optional<double> timeout, int priority) {
            const std::size_t bytes = bytes_from(size);
            const wait_options options = wait_options_from(timeout, priority);
            return future_of_buffer(
                ask_for_memory([&] { return self.async_allocate_pinned(bytes, options); }), self);
          },
          "size"_a, nb::kw_only(), "timeout"_a = nb::none(), "priority"_a = 0);
}

} // namespace

void bind_stream(nb::module_& module) {
  nb::class_<stream> bound{module, "Stream", nb::is_final()};
  bound.def_prop_ro("device", &stream::device)
      .def_prop_ro("native", [](const stream& self) { return address_of(self.native()); })
      .def("stats", &stream::stats)
      .def("allocate", &allocate_on, "size"_a, nb::kw_only(), "budget"_a = nb::none())
      .def("try_allocate", &try_allocate_on, "size"_a, nb::kw_only(), "budget"_a = nb::none())
      .def("async_allocate", &async_allocate_on, "size"_a, nb::kw_only(), "budget"_a = nb::none(),
           "timeout"_a = nb::none(), "priority"_a = 0)
      .def("trim", [](const stream& self) { return to_python(self.trim()); })
      .def("sync", [](const stream& self) { return to_python(self.sync()); })
      .def("writable", [](const stream& self) { return to_python(self.writable()); })
      .def("close", [](stream& self) { return to_python(self.close()); });
  compare_as_handles(bound);
  bind_device_allocation();
}

} // namespace troupe::python
