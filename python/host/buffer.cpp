#include "python/host/buffer.hpp"

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "python/host/future.hpp"
#include "python/host/view.hpp"

#include <array>

namespace troupe::python {
namespace {

constexpr std::array mode_names{"read", "write", "overwrite", "use"};

const buffer& memory_of(const buffer_handle& self) {
  return self.state()->memory;
}

access_handle declare(nb::handle target, access_mode mode, nb::handle offset, nb::handle size) {
  access_handle made{nb::borrow(target), mode, range_from(offset, size)};
  if (nb::isinstance<region_handle>(target)) {
    if (made.part.offset != 0 || !size.is_none())
      refuse("an access to a region takes no offset or size; name one of its buffers");
  } else if (!nb::isinstance<buffer_handle>(target)) {
    throw nb::type_error(("an access is to a Buffer or a Region, not " + type_of(target)).c_str());
  }
  (void)made.resolve();
  return made;
}

std::string describe_buffer(const buffer_handle& self) {
  if (self.is_closed())
    return "<troupe.Buffer, closed>";
  return "<troupe.Buffer of " + format_bytes(memory_of(self).size()) + " on " +
         to_string(memory_of(self).place()) + ">";
}

} // namespace

buffer_handle::buffer_handle(buffer memory, device owner)
    : state_(std::make_shared<buffer_state>()) {
  static_cast<buffer&>(state_->memory) = std::move(memory);
  state_->device = std::move(owner);
}

const std::shared_ptr<buffer_state>& buffer_handle::state() const {
  if (state_ == nullptr)
    refuse("the buffer is closed");
  return state_;
}

byte_access make_access(buffer_state& target, access_mode mode, range part) {
  if (target.read_only && mode != access_mode::read)
    refuse("the buffer is over a read-only array, and can only be read");
  return {target.memory, mode, part};
}

std::shared_ptr<buffer_state> access_handle::buffer() const {
  if (nb::isinstance<region_handle>(target))
    return nullptr;
  return nb::cast<const buffer_handle&>(target).state();
}

byte_access access_handle::resolve() const {
  if (const auto state = buffer())
    return make_access(*state, mode, part);
  return {detail::whole_of(nb::cast<const region_handle&>(target)), mode, {}};
}

access_mode mode_named(const std::string& name) {
  return static_cast<access_mode>(
      choose("mode", name, {mode_names[0], mode_names[1], mode_names[2], mode_names[3]}));
}

void bind_buffer(nb::module_& module) {
  nb::class_<buffer_handle> bound{module, "Buffer", nb::type_slots(buffer_protocol_slots()),
                                  nb::is_weak_referenceable()};
  bound.def_prop_ro("size", [](const buffer_handle& self) { return memory_of(self).size(); })
      .def_prop_ro("data",
                   [](const buffer_handle& self) { return address_of(memory_of(self).data()); })
      .def_prop_ro("place", [](const buffer_handle& self) { return memory_of(self).place(); })
      .def_prop_ro("stream",
                   [](const buffer_handle& self) {
                     const stream found = memory_of(self).stream();
                     return found ? std::optional{found} : std::nullopt;
                   })
      .def_prop_ro("closed", &buffer_handle::is_closed)
      .def("idle", [](const buffer_handle& self) { return to_python(memory_of(self).idle()); })
      .def("close", &buffer_handle::close)
      .def("__repr__", &describe_buffer);
  close_at_end_of_block(bound);

  nb::class_<access_handle>(module, "Access", nb::is_final())
      .def_prop_ro("mode",
                   [](const access_handle& self) {
                     return mode_names.at(static_cast<std::size_t>(self.resolve().mode()));
                   })
      .def_prop_ro("size", [](const access_handle& self) { return self.resolve().size_bytes(); });

  for (const char* name : mode_names)
    module.def(
        name,
        [mode = mode_named(name)](nb::handle target, nb::handle offset, nb::handle size) {
          return declare(target, mode, offset, size);
        },
        "target"_a, nb::kw_only(), "offset"_a = 0, "size"_a = nb::none());
}

} // namespace troupe::python
