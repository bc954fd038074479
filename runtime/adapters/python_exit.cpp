// Keeps imported tensors' deleters out of the end of a Python interpreter.
//
// A deleter from Python takes the interpreter's lock, and an interpreter that is ending kills any
// other thread that asks for it. So one of Python's own exit functions, which run just before that,
// waits for the deleters that have begun and bars the rest. troupe is not linked with Python, and
// uses only its stable ABI.

#include "actors/sync/append_only_list.hpp"
#include "actors/sync/flag.hpp"
#include "actors/sync/gate.hpp"
#include "actors/sync/this_thread.hpp"
#include "troupe/detail/exchange.hpp"
#include "troupe/detail/future_state.hpp"

#include <dlfcn.h>

namespace troupe::detail {
namespace {

struct python_object;

/// Null if the process has no Python.
template <class Signature>
Signature* python(const char* name) noexcept {
  return reinterpret_cast<Signature*>(dlsym(RTLD_DEFAULT, name));
}

bool python_is_running() noexcept {
  auto* const is_initialized = python<int()>("Py_IsInitialized");
  return is_initialized != nullptr && is_initialized() != 0;
}

/// One run of Python, which a program that embeds it may follow with another.
struct interpreter {
  [[nodiscard]] bool is_current() const noexcept { return !ended.is_set() && !born.inherited(); }

  fork_epoch born;
  flag hooked;
  flag ended;
  gate deleters{true};
  future_core deleters_left;
};

append_only_list<interpreter>& interpreters() {
  static auto* const all = new append_only_list<interpreter>;
  return *all;
}

python_object* end_interpreter(python_object* /*self*/, python_object* /*arguments*/) {
  void* const thread = python<void*()>("PyEval_SaveThread")();
  interpreters().for_each([](interpreter& each) {
    if (each.is_current() && each.ended.set() && !each.deleters.close())
      each.deleters_left.await_answer();
  });
  python<void(void*)>("PyEval_RestoreThread")(thread);
  return python<python_object*(const char*, ...)>("Py_BuildValue")("");
}

/// Python calls this on its main thread, at the latest just before its exit functions.
int register_exit_function(void* /*unused*/) {
  constexpr int no_arguments = 4;
  static struct {
    const char* name;
    python_object* (*function)(python_object*, python_object*);
    int flags;
    const char* help;
  } definition{"troupe_outwait_deleters", end_interpreter, no_arguments, nullptr};

  using object = python_object*;
  object function =
      python<object(void*, object, object)>("PyCFunction_NewEx")(&definition, nullptr, nullptr);
  object module = python<object(const char*)>("PyImport_ImportModule")("atexit");
  object result = function == nullptr || module == nullptr
                      ? nullptr
                      : python<object(object, const char*, const char*, ...)>(
                            "PyObject_CallMethod")(module, "register", "O", function);
  for (object each : {function, module, result})
    python<void(object)>("Py_DecRef")(each);
  python<void()>("PyErr_Clear")();
  return 0;
}

} // namespace

job guard_against_python_exit(job deleter) {
  if (!python_is_running())
    return deleter;
  interpreter& current = interpreters().add_unless(
      [](const interpreter& each) { return each.is_current(); }, std::make_shared<interpreter>());
  if (current.hooked.set() &&
      python<int(int (*)(void*), void*)>("Py_AddPendingCall")(register_exit_function, nullptr) != 0)
    current.hooked.clear(); // Its queue is full, so the next import tries again.

  return [&current, deleter = std::move(deleter)]() mutable {
    if (!current.deleters.enter())
      return;
    if (python_is_running())
      deleter();
    if (current.deleters.leave())
      current.deleters_left.succeed();
  };
}

} // namespace troupe::detail
