#include "python/host/turn.hpp"

#include "python/host/future.hpp"

#include <future>

namespace troupe::python {

struct turn::shared {
  /// The task's body.
  void stand_by(task& running) {
    const interpreter_use use; // An ending interpreter could stop the caller before its `end`.
    std::unique_lock lock{mutex};
    has_begun = true;
    decided.set();
    for (;;) {
      changed.wait(lock, [this] { return is_over || request.valid(); });
      if (is_over)
        break;
      std::exchange(request, {})(running);
    }
    if (failure)
      std::rethrow_exception(failure);
  }

  event decided; ///< It has begun, or has been skipped.
  event finished;
  std::stop_source stop;
  unsigned born = fork_depth();

  std::mutex mutex;
  std::condition_variable changed;
  std::packaged_task<void(task&)> request;
  std::exception_ptr failure;
  bool has_begun = false;
  bool is_over = false;
};

turn::turn(const stream& on, std::span<const access> accesses, task_options options,
           if_abandoned then)
    : shared_(std::make_shared<shared>()) {
  if (in_task)
    throw error{errc::would_block, "a task must not wait for its turn on a stream, which could be "
                                   "queued behind it; submit another task, and use its views"};
  if (options.stop != nullptr)
    forwarded_stop_.emplace(*options.stop, [own = shared_] { own->stop.request_stop(); });
  const std::stop_token token = shared_->stop.get_token();
  options.stop = &token;
  position_ = on.submit(
      options, [own = shared_](task& running) { own->stand_by(running); }, accesses);

  try {
    // It looks at the error, because the caller hears of every failure but the device's loss.
    position_.sync().then([own = shared_](const future<void>& done) {
      (void)done.error();
      own->decided.set();
      own->finished.set();
    });
    shared_->decided.wait();
    if (!shared_->has_begun)
      wait_for(position_.sync());
  } catch (...) {
    std::exception_ptr failure;
    if (then == if_abandoned::fail && shared_->born == fork_depth()) {
      shared_->stop.request_stop();
      failure = std::make_exception_ptr(error{errc::cancelled, "its caller was interrupted"});
    }
    end(failure);
    throw;
  }
  in_task = true;
}

void turn::call(const std::function<void(task&)>& fn) const {
  if (shared_->born != fork_depth())
    throw error{errc::shut_down, "the task began before a fork, and its thread is in the parent"};
  std::packaged_task<void(task&)> request{std::cref(fn)};
  std::future<void> answer = request.get_future();
  {
    const std::lock_guard lock{shared_->mutex};
    shared_->request = std::move(request);
  }
  shared_->changed.notify_one();
  answer.get();
}

void turn::end(std::exception_ptr failure) noexcept {
  if (std::exchange(has_ended_, true) || shared_->born != fork_depth())
    return;
  in_task = false;
  {
    const std::lock_guard lock{shared_->mutex};
    shared_->failure = std::move(failure);
    shared_->is_over = true;
  }
  shared_->changed.notify_one();
}

void turn::outwait() const {
  shared_->finished.wait();
}

void when_recordable(const stream& on, const buffer& target, const access& declared,
                     const std::function<void()>& fn) {
  if (target.idle().ready() && on.stats().unfinished_commands == 0)
    return fn();
  for (;;) {
    {
      const turn own{on, {&declared, 1}, {.name = "record"}, turn::if_abandoned::succeed};
      try {
        return own.call([&](task&) { fn(); });
      } catch (const error& why) {
        if (why.code() != errc::would_block)
          throw;
      }
    }
    // Another thread's command came in behind this one. It may be such a turn too, and would be
    // spoilt in the same way if this queued again at once.
    to_python(target.idle()).wait();
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error{};
  }
}

} // namespace troupe::python
