#include "python/host/errors.hpp"

#include "python/host/bindings.hpp"

#include <cstring>

namespace troupe::python {
namespace {

struct raised_in_python : error {
  raised_in_python(errc code, const std::string& message, std::shared_ptr<nb::object> exception)
      : error(code, message), exception(std::move(exception)) {}

  std::shared_ptr<nb::object> exception;
};

/// troupe._errors. It is kept for good, since an ending interpreter can no longer import it.
nb::handle errors_module;

template <class... Args>
nb::object call_in_errors(const char* function, Args&&... args) {
  return call_python(errors_module.attr(function), nb::make_tuple(std::forward<Args>(args)...));
}

/// Messages quote names and paths, which need not be UTF-8.
nb::object decoded(const char* text) {
  PyObject* const made =
      PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace");
  if (made == nullptr)
    throw nb::python_error{};
  return nb::steal(made);
}

nb::object python_cause_of(const error& why) {
  try {
    if (why.cause())
      std::rethrow_exception(why.cause());
  } catch (const raised_in_python& cause) {
    if (cause.exception != nullptr)
      return *cause.exception;
  } catch (...) { // The message describes any other cause.
  }
  return nb::none();
}

/// Throws again what it does not know.
nb::object translated(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& why) {
    return exception_for(why);
  } catch (const std::system_error& why) {
    return nb::handle{PyExc_OSError}(why.code().value(), decoded(why.what()));
  }
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    const nb::object raised = translated(thrown);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  } catch (nb::python_error& instead) { // Ctrl-C, say, which nanobind would make a RuntimeError.
    instead.restore();
  }
}

} // namespace

nb::object exception_for(const error& why) {
  return call_in_errors("from_codes", why.code().value(), why.root_code().value(),
                        decoded(why.what()), python_cause_of(why));
}

std::exception_ptr failure_for(const nb::python_error& raised, bool keeps_cause) {
  try {
    const auto [code, message] =
        nb::cast<std::pair<int, std::string>>(call_in_errors("describe", raised.value()));
    std::shared_ptr<nb::object> kept;
    if (keeps_cause) {
      call_in_errors("replace_tracebacks", raised.value());
      kept = make_dropped_with_gil<nb::object>(nb::borrow(raised.value()));
    }
    return std::make_exception_ptr(raised_in_python{static_cast<errc>(code), message, kept});
  } catch (const nb::python_error&) { // It must not reach the library, which has no GIL to drop it.
    return std::make_exception_ptr(
        error{errc::task_failed, "a Python exception that cannot be described"});
  }
}

void bind_errors(nb::module_& /*unused*/) {
  errors_module = import_python("troupe._errors").release();
  nb::register_exception_translator(translate);
}

} // namespace troupe::python
