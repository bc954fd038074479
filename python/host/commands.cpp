// The commands that move bytes. Each is queued with the GIL held.

#include "python/host/arguments.hpp"
#include "python/host/buffer.hpp"
#include "python/host/errors.hpp"
#include "python/host/future.hpp"
#include "python/host/turn.hpp"

namespace troupe::python {
namespace {

/// An `Access` as it is, or a whole `Buffer` in the mode that the command implies.
byte_access access_from(nb::handle given, access_mode implied) {
  if (nb::isinstance<access_handle>(given))
    return nb::cast<const access_handle&>(given).resolve();
  if (nb::isinstance<buffer_handle>(given))
    return make_access(*nb::cast<const buffer_handle&>(given).state(), implied);
  throw nb::type_error(("a command takes a Buffer or an Access, not " + type_of(given)).c_str());
}

class borrowed_bytes {
public:
  explicit borrowed_bytes(nb::handle exporter) {
    if (PyObject_GetBuffer(exporter.ptr(), &view_, PyBUF_C_CONTIGUOUS) != 0)
      throw nb::python_error{};
  }

  borrowed_bytes(const borrowed_bytes&) = delete;
  borrowed_bytes& operator=(const borrowed_bytes&) = delete;
  ~borrowed_bytes() { PyBuffer_Release(&view_); }

  [[nodiscard]] std::span<const std::byte> all() const noexcept {
    return {static_cast<const std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

private:
  Py_buffer view_{};
};

mark upload_from(const stream& self, nb::handle to, nb::handle data) {
  // A copy of less than this costs less than having the object dropped on another thread.
  constexpr std::size_t least_kept = std::size_t{64} << 10;
  const borrowed_bytes source{data};
  if (!PyBytes_CheckExact(data.ptr()) || source.all().size() < least_kept)
    return self.upload(access_from(to, access_mode::overwrite), source.all());
  const std::shared_ptr<nb::object> owner = make_dropped_with_gil<nb::object>(nb::borrow(data));
  return self.upload(access_from(to, access_mode::overwrite), source.all(), owner);
}

future_handle download_from(const stream& self, nb::handle source) {
  const byte_access declared = access_from(source, access_mode::read);
  return to_python(self.download(declared), [](const std::vector<std::byte>& all) {
    return nb::bytes{all.data(), all.size()};
  });
}

void record_on(const stream& self, const access_handle& given) {
  const stream on = self;
  const access declared = given.resolve();
  const std::shared_ptr<buffer_state> target = given.buffer();
  if (on.device().place().on_host()) // The library says why not.
    return on.record(declared);
  const buffer& memory = target != nullptr
                             ? target->memory
                             : detail::whole_of(nb::cast<const region_handle&>(given.target));
  when_recordable(on, memory, declared, [&] { on.record(declared); });
}

} // namespace

void bind_commands(nb::module_& /*unused*/) {
  nb::borrow<nb::class_<stream>>(nb::type<stream>())
      .def("upload", &upload_from, "to"_a, "data"_a)
      .def("download", &download_from, "source"_a)
      .def("record", &record_on, "access"_a)
      .def("wait", &stream::wait, "earlier"_a)
      .def(
          "copy",
          [](const stream& self, nb::handle to, nb::handle source) {
            return self.copy(access_from(to, access_mode::overwrite),
                             access_from(source, access_mode::read));
          },
          "to"_a, "source"_a)
      .def(
          "fill",
          [](const stream& self, nb::handle to, std::int64_t byte) {
            if (byte < 0 || byte > 255)
              refuse("fill takes a byte from 0 to 255, not " + std::to_string(byte));
            return self.fill(access_from(to, access_mode::overwrite),
                             static_cast<std::uint8_t>(byte));
          },
          "to"_a, "byte"_a);
}

} // namespace troupe::python
