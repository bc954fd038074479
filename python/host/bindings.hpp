#pragma once

// The parts of the module, each in the file of its name, and the conversions that they all share.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace troupe::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_budget(nb::module_& module);
void bind_buffer(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_device(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_future(nb::module_& module);
void bind_import(nb::module_& module);
void bind_lease(nb::module_& module);
void bind_region(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_stats(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_task(nb::module_& module);
void bind_view(nb::module_& module);

/// Lets a `with` block call the class's `close`, or another method.
template <class Class>
void close_at_end_of_block(Class bound, const char* method = "close") {
  bound.def("__enter__", [](nb::handle self) { return nb::borrow(self); });
  bound.def("__exit__", [method](nb::handle self, const nb::args&) { self.attr(method)(); });
}

/// Makes handles of one thing equal. They all hash alike, since `close` changes what one refers to.
template <class Handle>
void compare_as_handles(nb::class_<Handle> bound) {
  bound.def(
      "__eq__", [](const Handle& a, const Handle& b) { return a == b; }, nb::is_operator());
  bound.def("__hash__", [](const Handle&) { return 0; });
}

} // namespace troupe::python
