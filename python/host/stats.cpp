// The structs that only report.

#include "python/host/arguments.hpp"
#include "troupe/device.hpp"

namespace troupe::python {
namespace {

/// Such as "BudgetStats(guaranteed_bytes=0, limit_bytes=4096, ...)".
std::string describe_fields(nb::handle self) {
  std::string fields;
  for (const nb::handle name : nb::steal<nb::list>(PyObject_Dir(self.ptr())))
    if (const std::string text = nb::str{name}.c_str(); !text.starts_with('_'))
      fields += (fields.empty() ? "" : ", ") + text + "=" + nb::repr(self.attr(name)).c_str();
  return nb::cast<std::string>(self.type().attr("__name__")) + "(" + fields + ")";
}

template <class T, class... Bases, class... Extra>
nb::class_<T, Bases...> report(nb::module_& module, const char* name, Extra... extra) {
  return nb::class_<T, Bases...>{module, name, extra...}.def("__repr__", &describe_fields);
}

void bind_memory_stats(nb::module_& module) {
  report<memory_stats>(module, "MemoryStats")
      .def_ro("limit_bytes", &memory_stats::limit_bytes)
      .def_ro("reserved_bytes", &memory_stats::reserved_bytes)
      .def_ro("peak_reserved_bytes", &memory_stats::peak_reserved_bytes)
      .def_ro("live_bytes", &memory_stats::live_bytes)
      .def_ro("pending_bytes", &memory_stats::pending_bytes)
      .def_ro("cached_bytes", &memory_stats::cached_bytes)
      .def_ro("pending_blocks", &memory_stats::pending_blocks)
      .def_ro("graph_bytes", &memory_stats::graph_bytes)
      .def_ro("promised_bytes", &memory_stats::promised_bytes)
      .def_ro("guaranteed_bytes", &memory_stats::guaranteed_bytes)
      .def_ro("waiters", &memory_stats::waiters)
      .def_ro("driver_calls", &memory_stats::driver_calls);
  report<region_stats>(module, "RegionStats")
      .def_ro("bytes", &region_stats::bytes)
      .def_ro("resident_bytes", &region_stats::resident_bytes)
      .def_ro("loaded_bytes", &region_stats::loaded_bytes)
      .def_ro("saved_bytes", &region_stats::saved_bytes)
      .def_ro("evicted_bytes", &region_stats::evicted_bytes)
      .def_ro("evictions", &region_stats::evictions);
  report<paging_stats, region_stats>(module, "PagingStats", nb::is_final())
      .def_ro("mapped_bytes", &paging_stats::mapped_bytes)
      .def_ro("host_bytes", &paging_stats::host_bytes)
      .def_ro("spilled_bytes", &paging_stats::spilled_bytes);
  report<device_stats, memory_stats>(module, "DeviceStats", nb::is_final())
      .def_ro("pinned", &device_stats::pinned)
      .def_ro("fast_bytes", &device_stats::fast_bytes)
      .def_ro("paging", &device_stats::paging);
  report<stream_stats>(module, "StreamStats", nb::is_final())
      .def_ro("users", &stream_stats::users)
      .def_ro("resources", &stream_stats::resources)
      .def_ro("workspace_bytes", &stream_stats::workspace_bytes)
      .def_ro("unfinished_commands", &stream_stats::unfinished_commands)
      .def_ro("staged_bytes", &stream_stats::staged_bytes)
      .def_ro("fast_bytes", &stream_stats::fast_bytes);
  report<budget_stats>(module, "BudgetStats", nb::is_final())
      .def_ro("limit_bytes", &budget_stats::limit_bytes)
      .def_ro("used_bytes", &budget_stats::used_bytes)
      .def_ro("peak_used_bytes", &budget_stats::peak_used_bytes)
      .def_ro("waiters", &budget_stats::waiters)
      .def_ro("guaranteed_bytes", &budget_stats::guaranteed_bytes);
}

void bind_listings(nb::module_& module) {
  report<memory_pressure>(module, "MemoryPressure", nb::is_final())
      .def_ro("bytes_short", &memory_pressure::bytes_short)
      .def_ro("over_budget", &memory_pressure::over_budget)
      .def_prop_ro("budget", [](const memory_pressure& self) {
        return self.budget ? std::optional{self.budget} : std::nullopt;
      });
  report<eviction_info>(module, "EvictionInfo", nb::is_final())
      .def_ro("region", &eviction_info::region)
      .def_ro("bytes", &eviction_info::bytes)
      .def_ro("forced_by", &eviction_info::forced_by)
      .def_prop_ro("at", [](const eviction_info& self) {
        return std::chrono::duration<double>{self.at.time_since_epoch()}.count();
      });
  report<block_info>(module, "BlockInfo", nb::is_final())
      .def_ro("bytes", &block_info::bytes)
      .def_ro("requested_bytes", &block_info::requested_bytes)
      .def_ro("for_small_blocks", &block_info::for_small_blocks)
      .def_prop_ro("address", [](const block_info& self) { return address_of(self.address); })
      .def_prop_ro("segment", [](const block_info& self) { return address_of(self.segment); })
      .def_prop_ro("native_stream",
                   [](const block_info& self) { return address_of(self.native_stream); })
      .def_prop_ro("state", [](const block_info& self) {
        return std::array{"live", "pending", "cached"}.at(self.state);
      });
  report<device_properties>(module, "DeviceProperties", nb::is_final())
      .def_ro("name", &device_properties::name)
      .def_ro("memory_bytes", &device_properties::memory_bytes)
      .def_ro("virtual_memory", &device_properties::virtual_memory)
      .def_ro("max_priority", &device_properties::max_priority)
      .def_ro("fast_memory_bytes", &device_properties::fast_memory_bytes)
      .def_ro("compute_major", &device_properties::compute_major)
      .def_ro("compute_minor", &device_properties::compute_minor)
      .def_ro("driver_version", &device_properties::driver_version)
      .def_ro("runtime_version", &device_properties::runtime_version)
      .def_ro("multiprocessors", &device_properties::multiprocessors)
      .def_ro("max_threads_per_multiprocessor", &device_properties::max_threads_per_multiprocessor)
      .def_ro("max_threads_per_block", &device_properties::max_threads_per_block)
      .def_prop_ro("max_grid_size", [](const device_properties& self) {
        return std::vector<int>{self.max_grid_size.begin(), self.max_grid_size.end()};
      });
}

} // namespace

void bind_stats(nb::module_& module) {
  bind_memory_stats(module);
  bind_listings(module);
  module.def(
      "format_bytes", [](nb::handle bytes) { return format_bytes(bytes_from(bytes)); }, "bytes"_a);
}

} // namespace troupe::python
