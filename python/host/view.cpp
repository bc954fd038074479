// Typed parts of buffers, and the protocols by which other libraries ask for them.

#include "python/host/view.hpp"

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"

#include <algorithm>
#include <array>

namespace troupe::python {
namespace {

using kind = nb::dlpack::dtype_code;

constexpr std::size_t max_dimensions = 64; // As in NumPy.

constexpr auto element_types = std::to_array<element_type>({
    {"uint8", kind::UInt, 1},
    {"uint16", kind::UInt, 2},
    {"uint32", kind::UInt, 4},
    {"uint64", kind::UInt, 8},
    {"int8", kind::Int, 1},
    {"int16", kind::Int, 2},
    {"int32", kind::Int, 4},
    {"int64", kind::Int, 8},
    {"float16", kind::Float, 2},
    {"float32", kind::Float, 4},
    {"float64", kind::Float, 8},
    {"bfloat16", kind::Bfloat, 2},
    {"float8_e4m3fn", kind::Float8_E4M3FN, 1},
    {"float8_e5m2", kind::Float8_E5M2, 1},
    {"complex64", kind::Complex, 8},
    {"complex128", kind::Complex, 16},
    {"bool", kind::Bool, 1},
});

const element_type& element_named(const std::string& name) {
  std::string listed;
  for (const element_type& each : element_types) {
    if (name == each.name)
      return each;
    listed.append(listed.empty() ? "" : ", ").append(each.name);
  }
  refuse("dtype is one of " + listed + ", not \"" + name + "\"");
}

/// Also checks that the strides of an array with no elements cannot overflow.
std::size_t bytes_in(const std::vector<std::size_t>& shape, const element_type& element) {
  if (shape.size() > max_dimensions)
    refuse("a view has at most 64 dimensions, not " + std::to_string(shape.size()));
  std::int64_t bytes = element.bytes;
  for (const std::size_t extent : shape)
    if (__builtin_mul_overflow(bytes, std::max<std::size_t>(extent, 1), &bytes))
      refuse("the view's shape overflows 64 bits");
  return std::ranges::count(shape, 0) != 0 ? 0 : static_cast<std::size_t>(bytes);
}

view_handle narrow(const view_handle& whole, const std::string& dtype,
                   const std::optional<std::vector<std::int64_t>>& shape, std::size_t offset,
                   bool read_only) {
  const element_type& element = element_named(dtype);
  const void* const start = whole.buffer()->memory.data();
  const std::string room = "a view of " + std::to_string(whole.part.count) + " bytes";
  if (offset > whole.part.count)
    refuse("the offset " + std::to_string(offset) + " is outside " + room);
  if ((address_of(start) + whole.part.offset + offset) % element.bytes != 0)
    refuse("the offset " + std::to_string(whole.part.offset + offset) + " is not aligned for " +
           dtype);

  const std::size_t left = whole.part.count - offset;
  view_handle made{whole.source, {}, &element, {}, whole.read_only || read_only};
  if (shape) {
    for (const std::int64_t extent : *shape) {
      if (extent < 0)
        refuse("a dimension is " + std::to_string(extent));
      made.shape.push_back(static_cast<std::size_t>(extent));
    }
  } else if (left % element.bytes == 0) {
    made.shape = {left / element.bytes};
  } else {
    refuse(std::to_string(left) + " bytes are not a whole number of " + dtype + " elements");
  }
  made.part = {whole.part.offset + offset, bytes_in(made.shape, element)};
  if (made.part.count > left)
    refuse("the " + std::to_string(made.part.count) + " bytes from " + std::to_string(offset) +
           " are outside " + room);
  return made;
}

view_handle view_of(const view_handle& self) {
  return self;
}

view_handle view_of(const buffer_handle& self) {
  const std::shared_ptr<buffer_state>& state = self.state();
  const std::size_t size = state->memory.size();
  return {std::make_shared<view_source>(view_source{state}),
          {0, size},
          element_types.data(),
          {size},
          state->read_only};
}

nb::object to_capsule(const view_handle& view, std::optional<std::intptr_t> consumer,
                      std::optional<std::pair<int, int>> max_version,
                      std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
  if (copy.value_or(false) ||
      (device && *device != dlpack_device_of(view.buffer()->memory.place())))
    throw nb::buffer_error("troupe exports a buffer only where it is, without a copy");
  if (view.read_only && (!max_version || max_version->first < 1))
    throw nb::buffer_error("DLPack before 1.0 cannot say that a view is read-only");
  return export_array(view, consumer).attr("__dlpack__")("max_version"_a = max_version);
}

template <class Handle>
void bind_protocols(nb::class_<Handle> bound) {
  bound
      .def(
          "view",
          [](const Handle& self, const std::string& dtype,
             const std::optional<std::vector<std::int64_t>>& shape, nb::handle offset,
             bool readonly) {
            return narrow(view_of(self), dtype, shape, bytes_from(offset), readonly);
          },
          "dtype"_a = "uint8", "shape"_a = nb::none(), nb::kw_only(), "offset"_a = 0,
          "readonly"_a = false)
      .def("__dlpack_device__",
           [](const Handle& self) {
             return dlpack_device_of(view_of(self).buffer()->memory.place());
           })
      .def(
          "__dlpack__",
          [](const Handle& self, std::optional<std::intptr_t> consumer,
             std::optional<std::pair<int, int>> max_version,
             std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
            return to_capsule(view_of(self), consumer, max_version, device, copy);
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("_host_array", [](const Handle& self) {
        const view_handle view = view_of(self);
        if (const place where = view.buffer()->memory.place(); !where.on_host())
          throw nb::buffer_error(
              ("the host cannot address a buffer on " + to_string(where) + "; download it")
                  .c_str());
        return export_array(view, {});
      });
}

/// The consumer's `Py_buffer` refers to the exported array, and not to `self`.
int get_buffer(PyObject* self, Py_buffer* filled, int flags) noexcept {
  filled->obj = nullptr;
  const nb::object array = nb::steal(PyObject_CallMethod(self, "_host_array", nullptr));
  return array.is_valid() ? PyObject_GetBuffer(array.ptr(), filled, flags) : -1;
}

} // namespace

const std::shared_ptr<buffer_state>& view_handle::buffer() const {
  if (source->task != nullptr)
    source->task->check();
  if (source->buffer == nullptr)
    refuse("a region has no one address; declare one of its buffers to get a view of that");
  return source->buffer;
}

view_handle view_for_task(std::shared_ptr<buffer_state> buffer, range part, access_mode mode) {
  auto pin = buffer != nullptr ? pin_range(*buffer, part) : nullptr;
  return {std::make_shared<view_source>(view_source{std::move(buffer), {}, std::move(pin)}),
          part,
          element_types.data(),
          {part.count},
          mode == access_mode::read};
}

const PyType_Slot* buffer_protocol_slots() noexcept {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(&get_buffer)}, {0, nullptr}}};
  return slots.data();
}

void bind_view(nb::module_& module) {
  nb::class_<view_handle> bound{module, "View", nb::is_final(),
                                nb::type_slots(buffer_protocol_slots())};
  bound.def_prop_ro("size", [](const view_handle& self) { return self.part.count; })
      .def_prop_ro("data",
                   [](const view_handle& self) {
                     const std::uintptr_t start = address_of(self.buffer()->memory.data());
                     return start != 0 ? start + self.part.offset : 0;
                   })
      .def_prop_ro("dtype", [](const view_handle& self) { return self.element->name; })
      .def_prop_ro("shape", [](const view_handle& self) { return nb::tuple{nb::cast(self.shape)}; })
      .def_ro("readonly", &view_handle::read_only);
  bind_protocols(bound);
  bind_protocols(nb::borrow<nb::class_<buffer_handle>>(nb::type<buffer_handle>()));
}

} // namespace troupe::python
