#include "examples/cluster/attempt.hpp"

#include <caf/event_based_actor.hpp>

#include <chrono>
#include <vector>

namespace cluster {
namespace {

namespace msg = troupe::msg;
using troupe::compat::forever;

/// The device had room a moment ago. If another client has taken it, the job is better off
/// elsewhere.
constexpr std::chrono::seconds wait_for_memory{1};

class attempt final : public caf::event_based_actor {
public:
  attempt(caf::actor_config& settings, troupe::device_actor device, std::shared_ptr<const job> work)
      : event_based_actor(settings), device_(std::move(device)), job_(std::move(work)) {}

  caf::behavior make_behavior() override {
    return {[this](caf::ok_atom) {
      answer_ = make_response_promise();
      allocate();
      return caf::delegated<std::string>{};
    }};
  }

  void on_exit() override {
    if (answer_.pending())
      answer_.deliver(output_ ? caf::expected<std::string>{std::move(*output_)} : fail_state());
    device_ = nullptr;
  }

private:
  void allocate() {
    ask(msg::allocate{{job_->input.size(), job_->output_bytes}, wait_for_memory},
        [this](std::vector<troupe::buffer_id>& allocated) {
          buffers_ = std::move(allocated);
          upload();
        });
  }

  void upload() {
    troupe::upload_in_pieces(
        this, device_, forever, buffers_.at(0), job_->input,
        [this](caf::error failure) { failure ? quit(std::move(failure)) : run(); });
  }

  void run() {
    ask(msg::run{job_->task, buffers_, job_->argument}, [this] { download(); });
  }

  void download() {
    troupe::download_in_pieces(this, device_, forever, buffers_.at(1), job_->output_bytes,
                               [this](caf::expected<std::string> bytes) {
                                 if (!bytes)
                                   return quit(bytes.error());
                                 output_ = std::move(*bytes);
                                 release();
                               });
  }

  /// Ending would free them too, but the scheduler's next report might not show that yet.
  void release() {
    ask(msg::release{buffers_}, [this] { quit(); });
  }

  /// A lost device never answers. The scheduler watches for that, so there is no timeout here.
  template <class Request, class Next>
  void ask(Request request, Next next) {
    troupe::compat::request(this, device_, forever, std::move(request))
        .then(next, [this](caf::error& failure) { quit(std::move(failure)); });
  }

  troupe::device_actor device_;
  std::shared_ptr<const job> job_;
  caf::response_promise answer_;
  std::vector<troupe::buffer_id> buffers_;
  std::optional<std::string> output_;
};

} // namespace

caf::actor spawn_attempt(caf::actor_system& system, troupe::device_actor device,
                         std::shared_ptr<const job> work) {
  return system.spawn<attempt>(std::move(device), std::move(work));
}

} // namespace cluster
