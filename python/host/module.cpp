// troupe._host, the extension module. python/troupe/_host.pyi has its types and documentation.

#include "python/host/bindings.hpp"

NB_MODULE(_host, module) { // NOLINT: the macro's code is nanobind's.
  using namespace troupe::python;

  // Arrays that other libraries keep until the process ends are no mistake.
  nb::set_leak_warnings(false);

  bind_errors(module);
  bind_stats(module);
  bind_future(module);
  bind_device(module);
  bind_runtime(module);
  bind_stream(module);
  bind_budget(module);
  bind_region(module);
  bind_buffer(module);
  bind_sparse(module);
  bind_view(module);
  bind_import(module);
  bind_task(module);
  bind_commands(module);
#if __has_include("python/host/lease.cpp")
  bind_lease(module);
#endif
}
