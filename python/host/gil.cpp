#include "python/host/gil.hpp"

#include "troupe/error.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace troupe::python {
namespace {

/// How long a wait may take to notice Ctrl-C.
constexpr std::chrono::duration<double> signal_interval{0.02};

/// An ending interpreter stops a daemon thread that asks for the GIL with `pthread_exit`, whose
/// unwinding would abort the process in the first `noexcept` frame. This stops the unwinding.
struct sleep_if_unwound {
  ~sleep_if_unwound() {
    while (!has_returned)
      pause();
  }

  bool has_returned = false;
};

/// What the threads of one process share. It is never destroyed, and a child of `fork`, in which
/// the mutex may be locked for good, starts afresh.
struct process_state {
  unsigned forks = 0;
  bool has_dropping_thread = false; // Under the GIL.

  std::mutex mutex{};
  std::condition_variable has_drops{};
  std::vector<std::function<void()>> drops{};
  std::size_t uses = 0;
  std::shared_ptr<event> unused{}; // Not null once the interpreter is closed.
};

process_state*& this_process() {
  static process_state* current = [] {
    pthread_atfork(nullptr, nullptr, [] {
      this_process() = new process_state{.forks = this_process()->forks + 1};
      in_task = false;
    });
    return new process_state;
  }();
  return current;
}

void drop_until_closed(process_state& shared) {
  pthread_setname_np(pthread_self(), "troupe-python");
  try {
    for (;;) {
      std::vector<std::function<void()>> taken;
      {
        std::unique_lock lock{shared.mutex};
        shared.has_drops.wait(lock, [&] { return !shared.drops.empty(); });
        taken.swap(shared.drops);
      }
      const foreign_gil held;
      for (const auto& each : taken)
        each();
    }
  } catch (const error&) { // The interpreter is ending, and the process with it.
  }
}

/// `call` must neither throw nor have anything to destroy.
template <class Fn>
[[gnu::noinline]] auto sleep_if_stopped(Fn call) {
  sleep_if_unwound guard;
  const auto result = call();
  guard.has_returned = true;
  return result;
}

nb::object own_or_throw(PyObject* result) {
  if (result == nullptr)
    throw nb::python_error{};
  return nb::steal(result);
}

} // namespace

void restore_thread(PyThreadState* state) {
  sleep_if_stopped([state] {
    PyEval_RestoreThread(state);
    return true;
  });
}

nb::object call_python(nb::handle function, const nb::tuple& arguments, nb::handle keywords) {
  return own_or_throw(sleep_if_stopped(
      [&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); }));
}

nb::object import_python(const char* name) {
  return own_or_throw(sleep_if_stopped([name] { return PyImport_ImportModule(name); }));
}

unsigned fork_depth() noexcept {
  return this_process()->forks;
}

void event::set() noexcept {
  if (born_ != fork_depth())
    return;
  const std::lock_guard lock{mutex_};
  is_set_ = true;
  changed_.notify_all();
}

bool event::is_set() const noexcept {
  if (born_ != fork_depth())
    return is_set_;
  const std::lock_guard lock{mutex_};
  return is_set_;
}

bool event::wait(std::optional<double> seconds) const {
  const auto start = std::chrono::steady_clock::now();
  while (!is_set()) {
    auto slice = signal_interval;
    if (seconds)
      slice = std::min<decltype(slice)>(slice, std::chrono::duration<double>{*seconds} -
                                                   (std::chrono::steady_clock::now() - start));
    if (slice.count() <= 0)
      return false;
    if (born_ != fork_depth())
      throw error{errc::shut_down, "cannot wait for what began before a fork, since its threads "
                                   "are in the parent; start another runtime in this process"};
    if (in_task)
      throw error{errc::would_block, "a task must not wait for queued work, which could be behind "
                                     "it; declare the buffer as an access, and use its view"};
    const bool happened = without_gil([&] {
      std::unique_lock lock{mutex_};
      return changed_.wait_for(lock, slice, [this] { return is_set_; });
    });
    if (!happened && PyErr_CheckSignals() != 0)
      throw nb::python_error{};
  }
  return true;
}

interpreter_use::interpreter_use() {
  process_state& shared = *this_process();
  const std::lock_guard lock{shared.mutex};
  if (shared.unused != nullptr)
    throw error{errc::shut_down, "cannot call a Python function: the interpreter is ending"};
  ++shared.uses;
}

interpreter_use::~interpreter_use() {
  process_state& shared = *this_process();
  const std::lock_guard lock{shared.mutex};
  if (--shared.uses == 0 && shared.unused != nullptr)
    shared.unused->set();
}

foreign_gil::foreign_gil() : state_(sleep_if_stopped(&PyGILState_Ensure)) {}

std::shared_ptr<const event> close_interpreter() {
  process_state& shared = *this_process();
  const std::lock_guard lock{shared.mutex};
  if (shared.unused == nullptr)
    shared.unused = std::make_shared<event>();
  if (shared.uses == 0)
    shared.unused->set();
  return shared.unused;
}

void start_dropping_thread() {
  process_state& shared = *this_process();
  if (shared.has_dropping_thread)
    return;
  std::thread{drop_until_closed, std::ref(shared)}.detach();
  shared.has_dropping_thread = true;
}

void drop_later(std::function<void()> drop) noexcept {
  process_state& shared = *this_process();
  const std::lock_guard lock{shared.mutex};
  shared.drops.push_back(std::move(drop));
  shared.has_drops.notify_one();
}

} // namespace troupe::python
