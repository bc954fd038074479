// Makes a buffer of another library's array.

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "python/host/view.hpp"
#include "troupe/detail/exchange.hpp"

namespace troupe::python {
namespace {

using foreign_array = nb::ndarray<nb::ro, nb::any_contig>;

/// On a GPU, the producer makes its array ready in the order of the stream that it is told of.
nb::object capsule_from(nb::handle array, const stream& on) {
  const place where = on.device().place();
  const auto given =
      nb::cast<std::pair<int, int>>(call_python(array.attr("__dlpack_device__"), nb::tuple{}));
  const bool is_on_host = given.first == nb::device::cpu::value ||
                          given.first == nb::device::cuda_host::value ||
                          given.first == nb::device::rocm_host::value;
  if (is_on_host ? !where.on_host() : given != dlpack_device_of(where))
    refuse("the array is on device " + std::to_string(given.second) + " of DLPack's type " +
           std::to_string(given.first) + ", but the stream is on " + to_string(where));

  nb::dict options;
  if (const std::uintptr_t native = address_of(on.native()); !where.on_host())
    options["stream"] = native == 0 && where.kind == device_kind::cuda ? 1 : native;
  options["max_version"] = std::pair{1, 0};
  try {
    return call_python(array.attr("__dlpack__"), nb::tuple{}, options);
  } catch (const nb::python_error& raised) {
    if (!raised.matches(PyExc_TypeError)) // Older producers do not know the keyword.
      throw;
  }
  nb::del(options["max_version"]);
  return call_python(array.attr("__dlpack__"), nb::tuple{}, options);
}

buffer_handle import_array(nb::handle array, const stream& given) {
  const stream on = given;
  const device owner = on.device();
  if (!nb::hasattr(array, "__dlpack__") || !nb::hasattr(array, "__dlpack_device__"))
    throw nb::type_error(
        ("from_dlpack takes an array that has __dlpack__, not " + type_of(array)).c_str());
  const nb::object capsule = capsule_from(array, on);

  // A capsule that is refused is left as it was.
  nb::ndarray<nb::any_contig> writable;
  const std::shared_ptr<foreign_array> kept = make_dropped_with_gil<foreign_array>();
  if (nb::try_cast(capsule, writable, false))
    *kept = foreign_array{writable};
  else if (!nb::try_cast(capsule, *kept, false))
    refuse("from_dlpack takes only a contiguous array");

  buffer_handle made{without_gil([&] {
                       return owner.wrap(const_cast<void*>(kept->data()), kept->nbytes(),
                                         [kept] {});
                     }),
                     owner};
  buffer& memory = made.state()->memory;
  if (!owner.place().on_host()) // Other streams then wait for what the producer has launched.
    on.submit(
        {.name = "from_dlpack"}, [](task&) {}, write(memory));
  if (!writable.is_valid()) {
    detail::forbid_writes(memory);
    made.state()->read_only = true;
  }
  return made;
}

} // namespace

void bind_import(nb::module_& module) {
  module.def("from_dlpack", &import_array, "array"_a, "stream"_a);
}

} // namespace troupe::python
