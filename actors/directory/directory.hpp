#pragma once

#include "actors/shared/runtime_state.hpp"
#include "devices/backends.hpp"

#include <map>

namespace troupe::detail {

/// The logic of the callback actor, and of the planner.
struct job_runner final : receiver<job> {
  void receive(job&& work) override { work(); }
};

/// The actor that loads back ends and opens devices, each once. Opening a device makes it
/// current, so that is not left to a caller's thread.
class directory final : public receiver<directory_message> {
public:
  /// `on_gpu_opened` is given a number that differs from one GPU to another.
  directory(runtime_state& runtime, void (*on_gpu_opened)(std::size_t)) noexcept
      : runtime_(runtime), on_gpu_opened_(on_gpu_opened) {}

  void receive(directory_message&& message) override;

private:
  void handle(open_device wanted);
  void handle(list_devices wanted);
  void handle(start_planner wanted);
  void handle(close_directory closing);

  backend& load(const backend_entry& entry);
  device_state& open(place where, bool plain_peer_copies);
  void start_actors(device_state& device);

  runtime_state& runtime_;
  void (*on_gpu_opened_)(std::size_t);
  std::map<device_kind, backend*> backends_;
  bool has_planner_ = false;
  bool closed_ = false;
};

} // namespace troupe::detail
