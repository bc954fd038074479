#include "python/host/arguments.hpp"

#include "python/host/errors.hpp"

#include <algorithm>
#include <cmath>

namespace troupe::python {
namespace {

std::size_t count_from(nb::handle size) {
  if (PyIndex_Check(size.ptr()) == 0 || PyBool_Check(size.ptr()))
    throw nb::type_error(
        ("a size is an int or text such as \"512MiB\", not " + type_of(size)).c_str());
  const Py_ssize_t count = PyNumber_AsSsize_t(size.ptr(), nullptr); // Saturates.
  if (count == -1 && PyErr_Occurred() != nullptr)
    throw nb::python_error{};
  if (count < 0 || count == PY_SSIZE_T_MAX)
    refuse("a size is from 0 to 2**63 - 2, not " + repr_of(size));
  return static_cast<std::size_t>(count);
}

} // namespace

std::string_view text_of(nb::handle text) {
  Py_ssize_t length = 0;
  const char* const start = PyUnicode_AsUTF8AndSize(text.ptr(), &length);
  if (start == nullptr)
    throw nb::python_error{};
  return {start, static_cast<std::size_t>(length)};
}

std::string type_of(nb::handle value) {
  return std::string{text_of(nb::inst_name(value))};
}

std::string repr_of(nb::handle value) {
  return std::string{text_of(nb::repr(value))};
}

std::size_t bytes_from(nb::handle size) {
  if (!nb::isinstance<nb::str>(size))
    return count_from(size);
  const std::string_view text = text_of(size);
  if (text.find('%') != std::string_view::npos)
    refuse("only a limit may be a share; give \"" + std::string{text} + "\" in bytes");
  return memory_size::parse(text).bytes_of(0);
}

memory_size memory_size_from(nb::handle size) {
  return nb::isinstance<nb::str>(size) ? memory_size::parse(text_of(size)) : count_from(size);
}

range range_from(nb::handle offset, nb::handle size) {
  return {bytes_from(offset), size.is_none() ? std::dynamic_extent : bytes_from(size)};
}

std::string path_from(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &encoded) == 0)
    throw nb::python_error{};
  return nb::steal<nb::bytes>(encoded).c_str();
}

budget budget_from(const budget* given) {
  if (given != nullptr && !*given)
    refuse("the budget is closed");
  return given != nullptr ? *given : budget{};
}

double checked_seconds(double seconds, const char* what) {
  if (std::isnan(seconds))
    refuse(std::string{what} + " is a number of seconds, not nan");
  return seconds;
}

wait_options wait_options_from(std::optional<double> timeout, int priority, const budget* charged) {
  wait_options made{.priority = priority, .budget = charged};
  if (timeout)
    made.timeout = std::chrono::duration<double>{checked_seconds(*timeout, "timeout")};
  return made;
}

std::size_t choose(const char* what, std::string_view given,
                   std::initializer_list<std::string_view> names) {
  if (const auto* found = std::ranges::find(names, given); found != names.end())
    return static_cast<std::size_t>(found - names.begin());
  std::string listed;
  for (const std::string_view each : names)
    listed.append(listed.empty() ? "\"" : ", \"").append(each).append("\"");
  refuse(std::string{what} + " is one of " + listed + ", not \"" + std::string{given} + "\"");
}

} // namespace troupe::python
