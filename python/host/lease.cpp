// Declared accesses for work that runs on a Python thread. troupe.torch.page is built on this.

#include "python/host/buffer.hpp"
#include "python/host/future.hpp"
#include "python/host/gil.hpp"
#include "troupe/stream.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

namespace troupe::python {
namespace {

namespace nb = nanobind;

/// What a lease and its task share.
struct handoff {
  event decided; ///< The task has begun, or never will.
  /// The task sets it before `decided`. Whoever then finds it clear knows that it was skipped.
  std::atomic<bool> has_begun{false};
  /// Python sets it after its last use of the memory, and the task then returns.
  std::atomic<bool> has_ended{false};
};

/// Tells of a task that was skipped, which troupe only destroys.
struct decide_on_destruction {
  void operator()(handoff* shared) const noexcept { shared->decided.set(); }
};

/// A queued task that declares some accesses, and does not return until `end`. So the pager sees it
/// coming, and its buffers stay resident from `wait` to `end`. The task never takes the GIL.
class lease {
public:
  lease(const stream& on, const nb::tuple& accesses, std::string_view name) {
    std::vector<access> declared;
    declared.reserve(accesses.size());
    for (const nb::handle each : accesses)
      declared.push_back(nb::cast<access_handle&>(each).resolve());

    const std::stop_token stop = withdrawal_.get_token();
    std::unique_ptr<handoff, decide_on_destruction> notice{shared_.get()};
    // A pair destroys its second first, which the captures of a lambda do not promise.
    auto body = [own = std::pair{shared_, std::move(notice)}](task&) {
      own.first->has_begun = true;
      own.first->decided.set();
      own.first->has_ended.wait(false);
    };
    position_ = on.submit({.stop = &stop, .name = name}, std::move(body), declared);
  }

  lease(const lease&) = delete;
  lease& operator=(const lease&) = delete;
  ~lease() { end(); }

  bool wait(std::optional<double> seconds) {
    if (!shared_->decided.wait(seconds))
      return false;
    if (!shared_->has_begun)
      wait_for(position_.sync()); // Throws the reason.
    return true;
  }

  void end() noexcept {
    if (shared_->has_ended.exchange(true))
      return;
    if (!shared_->has_begun)
      withdraw();
    shared_->has_ended.notify_one();
  }

private:
  /// If it has failed already, so will the next lease on those buffers, which somebody waits for.
  void withdraw() noexcept {
    withdrawal_.request_stop();
    try {
      position_.sync().then([](const future<void>& done) { (void)done.error(); });
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the log then tells of it.
    }
  }

  std::shared_ptr<handoff> shared_ = std::make_shared<handoff>();
  std::stop_source withdrawal_;
  mark position_;
};

} // namespace

void bind_lease(nb::module_& module) {
  nb::class_<lease>(module, "_Lease")
      .def(nb::init<const stream&, const nb::tuple&, std::string_view>())
      .def("wait", &lease::wait, "timeout"_a = nb::none())
      .def("end", &lease::end);
}

} // namespace troupe::python
