#include "python/host/future.hpp"

#include "python/host/arguments.hpp"
#include "python/host/errors.hpp"
#include "troupe/mark.hpp"

#include <nanobind/typing.h>

#include <sys/eventfd.h>
#include <unistd.h>

#include <vector>

namespace troupe::python {

/// Tells one event loop which futures are ready, through a descriptor and so without the GIL.
class completion_queue {
public:
  completion_queue() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (descriptor_ < 0)
      throw std::system_error{errno, std::generic_category(), "cannot make an eventfd"};
  }

  completion_queue(const completion_queue&) = delete;
  completion_queue& operator=(const completion_queue&) = delete;
  ~completion_queue() { close(descriptor_); }

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

  // The descriptor is readable exactly while there are tokens.

  void push(std::uint64_t token) {
    const std::lock_guard lock{mutex_};
    tokens_.push_back(token);
    if (tokens_.size() == 1)
      eventfd_write(descriptor_, 1);
  }

  std::vector<std::uint64_t> take() {
    const std::lock_guard lock{mutex_};
    eventfd_t ignored = 0;
    eventfd_read(descriptor_, &ignored);
    return std::exchange(tokens_, {});
  }

private:
  int descriptor_;
  std::mutex mutex_;
  std::vector<std::uint64_t> tokens_;
};

/// Shares the one continuation that the library allows among all who wait.
struct future_handle::completion {
  void announce() {
    const std::lock_guard lock{mutex};
    done.set();
    for (const auto& [queue, token] : std::exchange(listeners, {}))
      queue->push(token);
  }

  event done;
  std::mutex mutex;
  std::vector<std::pair<std::shared_ptr<completion_queue>, std::uint64_t>> listeners;
};

future_handle::completion& future_handle::watch() {
  if (born_ != fork_depth())
    throw error{errc::shut_down, "the future was made before a fork, and can complete only in the "
                                 "parent; start another runtime in this process"};
  if (completion_ == nullptr) {
    auto made = std::make_shared<completion>();
    source_->on_ready([made] { made->announce(); });
    completion_ = std::move(made);
  }
  return *completion_;
}

bool future_handle::wait(std::optional<double> seconds) {
  return ready() || watch().done.wait(seconds);
}

nb::object future_handle::get() {
  wait();
  if (const error* why = failure())
    throw *why;
  if (!std::exchange(is_taken_, true))
    take();
  else if (is_converting_)
    await_conversion();
  if (!value_.is_valid())
    throw error{errc::out_of_memory, "the future's value was lost for want of host memory"};
  return value_;
}

// Making a Python object can run finalizers, and they can let another caller of `get` have the GIL.
void future_handle::take() {
  const auto end = [](future_handle* self) {
    self->is_converting_ = false;
    if (self->converted_ != nullptr)
      self->converted_->set();
  };
  const std::unique_ptr<future_handle, decltype(end)> converting{this};
  is_converting_ = true;
  value_ = source_->take();
}

void future_handle::await_conversion() {
  if (converted_ == nullptr)
    converted_ = std::make_unique<event>();
  converted_->wait();
}

void future_handle::notify(std::shared_ptr<completion_queue> queue, std::uint64_t token) {
  if (ready())
    return queue->push(token);
  completion& watched = watch();
  const std::lock_guard lock{watched.mutex};
  if (watched.done.is_set())
    return queue->push(token);
  watched.listeners.emplace_back(std::move(queue), token);
}

namespace {

struct completions_handle {
  std::shared_ptr<completion_queue> queue = std::make_shared<completion_queue>();
};

nb::object await_future(nb::handle pending) {
  return call_in("troupe._awaiting", "result_of", pending).attr("__await__")();
}

} // namespace

void bind_future(nb::module_& module) {
  nb::class_<completions_handle>(module, "_Completions", nb::is_final())
      .def(nb::init<>())
      .def("fileno", [](const completions_handle& self) { return self.queue->descriptor(); })
      .def("take", [](const completions_handle& self) { return self.queue->take(); });

  nb::class_<future_handle>(module, "Future", nb::is_final(), nb::is_generic())
      .def("ready", &future_handle::ready)
      .def("get", &future_handle::get)
      .def("cancel", &future_handle::cancel)
      .def("error",
           [](const future_handle& self) {
             const error* why = self.failure();
             return why != nullptr ? exception_for(*why) : nb::none();
           })
      .def(
          "wait",
          [](future_handle& self, std::optional<double> timeout) {
            checked_seconds(timeout.value_or(0), "timeout");
            return self.wait(timeout);
          },
          "timeout"_a = nb::none())
      .def(
          "_notify",
          [](future_handle& self, const completions_handle& completions, std::uint64_t token) {
            self.notify(completions.queue, token);
          },
          "completions"_a, "token"_a)
      .def("__await__", &await_future);

  nb::class_<mark>(module, "Mark", nb::is_final())
      .def("finished", &mark::finished)
      .def("sync", [](const mark& self) { return to_python(self.sync()); })
      .def("__await__",
           [](const mark& self) { return await_future(nb::cast(to_python(self.sync()))); });
}

} // namespace troupe::python
