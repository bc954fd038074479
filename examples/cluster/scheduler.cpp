#include "examples/cluster/scheduler.hpp"

#include "examples/cluster/placement.hpp"

#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>

#include <deque>
#include <map>
#include <thread>

namespace cluster {
namespace {

/// Other clients come and go without telling the scheduler.
constexpr std::chrono::milliseconds between_reports{250};

/// Errors that are not troupe's come from CAF, and mean that the device's actor is out of reach.
bool means_loss(const caf::error& failure) {
  return !troupe::from_caf(failure) || failure == troupe::errc::device_lost ||
         failure == troupe::errc::shut_down;
}

/// A job is in the queue or with one attempt, which answers once. So it has one result, even if a
/// node that was given up has run it too.
class scheduler final : public caf::event_based_actor {
public:
  scheduler(caf::actor_config& settings, std::vector<named_device> devices, batch work)
      : event_based_actor(settings), devices_(std::move(devices)), loads_(devices_.size()),
        batch_(std::move(work)) {}

  caf::behavior make_behavior() override {
    for (const named_device& each : devices_)
      watch(each.actor);
    troupe::compat::send(caf::actor_cast<caf::actor>(this), caf::tick_atom_v);
    return {
        [this](caf::tick_atom) {
          for (std::size_t device = 0; device < devices_.size(); ++device)
            ask_for_report(device);
          troupe::compat::send_later(caf::actor_cast<caf::actor>(this), between_reports,
                                     caf::tick_atom_v);
          dispatch();
        },
        [this](const std::string& name, const troupe::device_actor& actor) {
          add({name, actor});
        },
    };
  }

  void on_exit() override { devices_.clear(); }

private:
  struct ticket {
    std::size_t index;
    std::shared_ptr<const job> work;
    unsigned losses = 0;
  };

  struct under_way {
    std::size_t device;
    caf::actor attempt;
  };

  void watch(const troupe::device_actor& actor) {
    troupe::compat::monitor(this, caf::actor_cast<caf::actor>(actor),
                            [this](const caf::actor_addr& gone, const caf::error& reason) {
                              for (std::size_t device = 0; device < devices_.size(); ++device)
                                if (devices_[device].actor.address() == gone)
                                  lose(device, reason);
                              dispatch();
                            });
  }

  /// One that comes back is a new entry, since answers from its former life may be on their way.
  void add(const named_device& arrived) {
    for (std::size_t device = 0; device < devices_.size(); ++device)
      if (!loads_[device].lost && devices_[device].actor == arrived.actor)
        return;
    devices_.push_back(arrived);
    loads_.emplace_back();
    watch(arrived.actor);
    batch_.on_arrival(arrived.name);
    ask_for_report(devices_.size() - 1);
  }

  void ask_for_report(std::size_t device) {
    if (!loads_[device].lost)
      troupe::compat::request(this, devices_[device].actor, troupe::compat::forever,
                              troupe::msg::report{})
          .then(
              [this, device](troupe::device_report& latest) {
                loads_[device].update(std::move(latest));
                dispatch();
              },
              [](const caf::error&) {}); // Its monitor has the reason.
  }

  /// Starts jobs, in order, for as long as the next has somewhere to go.
  void dispatch() {
    while (attempts_.size() < batch_.at_once && (!queue_.empty() || made_ < batch_.jobs)) {
      const bool hopeful = std::chrono::steady_clock::now() < grace_ends_;
      if (queue_.empty()) {
        queue_.push_back({made_, std::make_shared<job>(
                                     all_lost() && !hopeful ? job{} : batch_.make_job(made_))});
        ++made_;
      }
      const job& next = *queue_.front().work;
      const auto might_run = [&](const auto& load) {
        return load.might_run(next.task, next.bytes());
      };
      if (const auto device = place(loads_, next.task, next.bytes()))
        start(queue_.front(), *device);
      else if (!hopeful && std::ranges::none_of(loads_, might_run))
        report(queue_.front(), nowhere_to_run(next), "");
      else
        return;
      queue_.pop_front();
    }
    if (attempts_.empty())
      quit();
  }

  void start(const ticket& held, std::size_t device) {
    const caf::actor attempt = spawn_attempt(system(), devices_[device].actor, held.work);
    attempts_.emplace(held.index, under_way{device, attempt});
    loads_[device].add_job(held.work->bytes());
    troupe::compat::request(this, attempt, troupe::compat::forever, caf::ok_atom_v)
        .then([this, held, device](std::string& output) { end(held, device, std::move(output)); },
              [this, held, device](caf::error& why) { end(held, device, std::move(why)); });
  }

  void end(ticket held, std::size_t device, caf::expected<std::string> output) {
    attempts_.erase(held.index);
    loads_[device].remove_job(held.work->bytes());
    if (!output && try_elsewhere(held, device, output.error()))
      queue_.push_front(std::move(held));
    else
      report(held, std::move(output), devices_[device].name);
    ask_for_report(device);
    dispatch();
  }

  /// Learns from a failure, and says whether it was the device's rather than the job's.
  bool try_elsewhere(ticket& held, std::size_t device, const caf::error& failure) {
    if (means_loss(failure)) {
      lose(device, failure);
      return ++held.losses < batch::max_losses;
    }
    if (failure == troupe::errc::out_of_memory || failure == troupe::errc::over_budget) {
      loads_[device].rule_out(held.work->bytes());
      return true;
    }
    return failure == troupe::errc::timed_out;
  }

  void lose(std::size_t device, const caf::error& reason) {
    if (std::exchange(loads_[device].lost, true))
      return;
    grace_ends_ = std::chrono::steady_clock::now() + batch_.grace;
    batch_.on_loss(devices_[device].name, reason);
    for (const auto& [index, each] : attempts_)
      if (each.device == device)
        troupe::compat::send_exit(
            each.attempt,
            troupe::to_caf({troupe::errc::device_lost, devices_[device].name + " was lost"}));
  }

  void report(const ticket& held, caf::expected<std::string> output, std::string device) const {
    batch_.on_result({held.index, *held.work, std::move(output), std::move(device), held.losses});
  }

  [[nodiscard]] bool all_lost() const { return std::ranges::all_of(loads_, &device_load::lost); }

  [[nodiscard]] caf::error nowhere_to_run(const job& work) const {
    if (all_lost())
      return troupe::to_caf({troupe::errc::device_lost, "every device has been lost"});
    return troupe::to_caf({troupe::errc::no_such_device,
                           "no device is left that has the task \"" + work.task +
                               "\" and lets a client hold " + troupe::format_bytes(work.bytes())});
  }

  std::vector<named_device> devices_;
  std::vector<device_load> loads_;
  batch batch_;
  std::chrono::steady_clock::time_point grace_ends_;
  std::size_t made_ = 0;
  std::deque<ticket> queue_;
  std::map<std::size_t, under_way> attempts_; // By job.
};

} // namespace

void run_batch(caf::actor_system& system, std::vector<named_device> devices, batch work,
               std::vector<device_source> sources) {
  const caf::actor running = system.spawn<scheduler>(std::move(devices), std::move(work));
  std::vector<std::jthread> feeders;
  feeders.reserve(sources.size());
  for (device_source& source : sources)
    feeders.emplace_back([&running, &source](const std::stop_token& stop) {
      while (!stop.stop_requested())
        for (const named_device& each : source(stop))
          troupe::compat::send(running, each.name, each.actor);
    });
  const caf::scoped_actor self{system};
  self->wait_for(running);
}

} // namespace cluster
