// Python functions as tasks: `submit`, `run`, and the `Task` that they get.

#include "python/host/task.hpp"

#include "python/host/arguments.hpp"
#include "python/host/buffer.hpp"
#include "python/host/errors.hpp"
#include "python/host/view.hpp"

namespace troupe::python {
namespace {

thread_local const task_context* called_here = nullptr;

struct task_handle {
  template <class Fn>
  auto ask(Fn question) const {
    std::invoke_result_t<Fn, task&> answer{};
    context->call([&](task& running) { answer = question(running); });
    return answer;
  }

  std::shared_ptr<const task_context> context;
};

/// A function, and the buffers that it is to see. It needs the GIL, for its destructor too.
class python_task {
public:
  python_task(nb::callable function, const nb::args& given) : function_(std::move(function)) {
    for (const char* kind : {"iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction"})
      if (call_in("inspect", kind, function_).is(Py_True))
        throw nb::type_error(
            "a task is a plain function: nothing would await a coroutine, or run a generator");
    for (const nb::handle each : given) {
      if (!nb::isinstance<access_handle>(each))
        throw nb::type_error("a task takes accesses, such as troupe.read(buffer)");
      const auto& declared = nb::cast<const access_handle&>(each);
      const access& resolved = accesses_.emplace_back(declared.resolve());
      views_.push_back(view_for_task(declared.buffer(),
                                     {declared.part.offset, resolved.size_bytes()}, declared.mode));
    }
  }

  [[nodiscard]] std::span<const access> accesses() const noexcept { return accesses_; }

  /// Throws `nb::python_error`. From then on the command alone keeps the buffers.
  void call(const std::shared_ptr<task_context>& context) {
    struct scope {
      ~scope() {
        context.end();
        for (const view_handle& each : std::exchange(views, {}))
          each.source->release();
        called_here = nullptr;
      }

      task_context& context;
      std::vector<view_handle>& views;
    } const running{*context, views_};
    called_here = context.get();

    nb::list arguments;
    arguments.append(task_handle{context});
    for (const view_handle& each : views_) {
      each.source->task = context;
      arguments.append(view_handle{each});
    }
    call_python(function_, nb::tuple{arguments});
  }

private:
  nb::object function_;
  std::vector<access> accesses_;
  std::vector<view_handle> views_;
};

/// Owns what `task_options` borrows.
struct task_terms {
  task_terms(std::string given_name, const budget* given_budget, std::optional<double> deadline,
             const std::stop_source* stop)
      : name(std::move(given_name)) {
    options.name = name;
    if (given_budget != nullptr)
      options.budget = &(charged = budget_from(given_budget));
    if (stop != nullptr)
      options.stop = &(token = stop->get_token());
    if (deadline) { // Python's monotonic clock is the steady clock.
      const std::chrono::duration<double> since{checked_seconds(*deadline, "deadline")};
      options.deadline = std::chrono::steady_clock::time_point{saturating_duration{since}};
    }
  }

  task_terms(const task_terms&) = delete;
  task_terms& operator=(const task_terms&) = delete;

  std::string name;
  budget charged;
  std::stop_token token;
  task_options options;
};

void call_on_streams_thread(dropped_with_gil<python_task>& work, task& running) {
  in_task = true; // This thread runs Python nowhere else.
  const foreign_gil held;
  std::exception_ptr failure;
  try {
    work->call(std::make_shared<task_context>(running));
  } catch (const nb::python_error& raised) {
    failure = failure_for(raised, /*keeps_cause=*/true);
  }
  if (running.place().on_host()) // A GPU may still be using what the function refers to.
    delete work.release();
  if (failure)
    std::rethrow_exception(failure);
}

mark submit_task(const stream& on, nb::callable function, const nb::args& accesses,
                 const task_terms& terms) {
  auto work = make_dropped_with_gil<python_task>(std::move(function), accesses);
  const std::span<const access> declared = work->accesses(); // It lasts while this has the GIL.
  return on.submit(
      terms.options,
      [work = std::move(work)](task& running) mutable { call_on_streams_thread(work, running); },
      declared);
}

mark run_task(const stream& on, nb::callable function, const nb::args& accesses,
              const task_terms& terms) {
  python_task work{std::move(function), accesses};
  const device where = on.device();
  turn own{on, work.accesses(), terms.options, turn::if_abandoned::fail};
  try {
    work.call(std::make_shared<task_context>(own));
  } catch (const nb::python_error& raised) {
    own.end(failure_for(raised, /*keeps_cause=*/false));
    throw;
  }
  own.end();
  if (where.place().on_host())
    own.outwait();
  return own.position();
}

} // namespace

void task_context::check() const {
  if (running_ == nullptr && turn_ == nullptr)
    refuse("the task has returned; its Task and its views are valid only during the call");
  if (thread_ != std::this_thread::get_id())
    refuse("a Task and its views are valid only on the thread that runs the task");
}

void task_context::call(const std::function<void(task&)>& fn) const {
  check();
  without_gil([&] { running_ != nullptr ? fn(*running_) : turn_->call(fn); });
}

void task_context::end() noexcept {
  running_ = nullptr;
  turn_ = nullptr;
}

const task_context* current_task() noexcept {
  return in_task ? called_here : nullptr; // A child of fork has left its task behind.
}

void bind_task(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource", nb::is_final())
      .def(nb::init<>())
      .def("request_stop", [](std::stop_source& self) { self.request_stop(); })
      .def("stop_requested", [](const std::stop_source& self) { return self.stop_requested(); });

  nb::class_<task_handle>(module, "Task", nb::is_final())
      .def_prop_ro("device",
                   [](const task_handle& self) { return self.ask(std::mem_fn(&task::device)); })
      .def_prop_ro("place",
                   [](const task_handle& self) { return self.ask(std::mem_fn(&task::place)); })
      .def_prop_ro("native_stream",
                   [](const task_handle& self) {
                     return address_of(self.ask(std::mem_fn(&task::native_stream)));
                   })
      .def("stop_requested",
           [](const task_handle& self) { return self.ask(std::mem_fn(&task::stop_requested)); })
      .def(
          "temporary",
          [](const task_handle& self, nb::handle size) {
            const std::size_t bytes = bytes_from(size);
            return address_of(self.ask([&](task& running) { return running.temporary(bytes); }));
          },
          "size"_a)
      .def(
          "workspace",
          [](const task_handle& self, nb::handle size) {
            const std::size_t bytes = bytes_from(size);
            return address_of(self.ask([&](task& running) { return running.workspace(bytes); }));
          },
          "size"_a);

  for (const auto& [method, start] : {std::pair{"submit", &submit_task}, {"run", &run_task}})
    nb::borrow<nb::class_<stream>>(nb::type<stream>())
        .def(
            method,
            [start = start](const stream& self, nb::callable fn, const nb::args& accesses,
                            std::string name, const budget* charged, std::optional<double> deadline,
                            const std::stop_source* stop) {
              return start(self, std::move(fn), accesses,
                           {std::move(name), charged, deadline, stop});
            },
            "fn"_a, "accesses"_a, "name"_a = "", "budget"_a = nb::none(), "deadline"_a = nb::none(),
            "stop"_a = nb::none());
}

} // namespace troupe::python
