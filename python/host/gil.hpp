#pragma once

// How the module's threads and the runtime's threads share the global interpreter lock (GIL).
//
// Three rules keep them from deadlocking, and from racing on a buffer:
//
// 1. The only runtime thread that takes the GIL is a stream's, to call a task's function. Python
//    objects that any other lets go of are handed to a thread for which nobody waits.
// 2. Whoever waits for queued work releases the GIL first, since that work may need it.
// 3. Commands are queued, and buffers dropped, with the GIL held. That never waits for queued work,
//    and it gives a write or a drop the buffer alone, as the library demands.

#include <nanobind/nanobind.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace troupe::python {

namespace nb = nanobind;

/// Takes the GIL back. A thread that the ending interpreter would kill for that sleeps for good.
void restore_thread(PyThreadState* state);

/// Calls a Python object with the same care, since Python code gives the GIL up from time to time.
/// Throws what it raises, as `nb::python_error`.
nb::object call_python(nb::handle function, const nb::tuple& arguments, nb::handle keywords = {});

/// Imports a module with the same care.
nb::object import_python(const char* name);

template <class... Args>
nb::object call_in(const char* module, const char* function, Args&&... args) {
  return call_python(import_python(module).attr(function),
                     nb::make_tuple(std::forward<Args>(args)...));
}

/// Calls `fn` with the GIL released. @pre This thread holds it.
template <class Fn>
decltype(auto) without_gil(Fn&& fn) {
  struct released {
    ~released() { restore_thread(state); }
    PyThreadState* state;
  } const scope{PyEval_SaveThread()};
  return fn();
}

/// Counts the forks that led to this process.
[[nodiscard]] unsigned fork_depth() noexcept;

/// Whether a task cannot return without this thread, so that queued work may be waiting for it.
/// That covers more than the task's function, since any finalizer may run before or after that.
inline thread_local bool in_task = false;

/// Something that happens once. Any thread may set it, with or without the GIL.
class event {
public:
  void set() noexcept;
  [[nodiscard]] bool is_set() const noexcept;

  /// Waits with the GIL released, and returns false if `seconds` pass first. Throws what a signal
  /// handler raises, `would_block` in a task, and `shut_down` in a child of `fork`.
  /// @pre This thread holds the GIL.
  bool wait(std::optional<double> seconds = {}) const;

private:
  unsigned born_ = fork_depth();
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool is_set_ = false;
};

/// Makes a call that blocks and cannot be interrupted on another thread, and waits for it as
/// `event::wait` does. `fn` may outlast this, and so must own what it uses.
template <class Fn>
auto call_aside(Fn fn) {
  std::packaged_task<std::invoke_result_t<Fn>()> call{std::move(fn)};
  auto result = call.get_future();
  const auto returned = std::make_shared<event>();
  std::thread caller{[call = std::move(call), returned]() mutable {
    call();
    returned->set();
  }};
  try {
    returned->wait();
  } catch (...) {
    caller.detach();
    throw;
  }
  caller.join();
  return result.get();
}

/// Keeps the interpreter from ending while a thread that Python did not start depends on it.
class interpreter_use {
public:
  /// Throws `shut_down` once `close_interpreter` has been called.
  interpreter_use();
  interpreter_use(const interpreter_use&) = delete;
  interpreter_use& operator=(const interpreter_use&) = delete;
  ~interpreter_use();
};

/// Holds the GIL on a thread that Python did not start. Throws as `interpreter_use` does.
class foreign_gil {
public:
  foreign_gil();
  foreign_gil(const foreign_gil&) = delete;
  foreign_gil& operator=(const foreign_gil&) = delete;
  ~foreign_gil() { PyGILState_Release(state_); }

private:
  interpreter_use use_;
  PyGILState_STATE state_;
};

/// Refuses new uses of the interpreter. The event happens when the others have ended.
std::shared_ptr<const event> close_interpreter();

/// Starts the thread behind `drop_later`, unless this process has it. @pre The GIL is held.
void start_dropping_thread();

/// Has that thread call `drop` with the GIL. Never waits. Once the interpreter is closed, it leaks.
void drop_later(std::function<void()> drop) noexcept;

struct delete_later {
  template <class T>
  void operator()(T* doomed) const noexcept {
    drop_later([doomed] { delete doomed; });
  }
};

/// Owns a `T` that needs the GIL for its destructor. Any thread may be its last owner.
template <class T>
using dropped_with_gil = std::unique_ptr<T, delete_later>;

template <class T, class... Args>
dropped_with_gil<T> make_dropped_with_gil(Args&&... args) {
  start_dropping_thread();
  return dropped_with_gil<T>{new T(std::forward<Args>(args)...)};
}

} // namespace troupe::python
