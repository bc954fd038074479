#pragma once

#include "c10_names.hpp"

#include <array>
#include <atomic>
#include <string>

namespace troupe_torch {

/// What `troupe.torch.budget` names: a budget of one size on each GPU that it is used on. It lasts
/// as long as the process. Thread-safe.
class tenant {
public:
  /// `limit` is a size that `troupe_parse_size` accepts.
  tenant(std::string name, std::string limit) : name_(std::move(name)), limit_(std::move(limit)) {}

  /// Makes it at the first call for each GPU.
  const troupe_budget* budget_on(DeviceIndex index, troupe_device* device);

  /// Whom this thread's allocations are charged to. Null for nobody.
  static inline thread_local tenant* current = nullptr;

private:
  const std::string name_;
  const std::string limit_;
  std::array<std::atomic<troupe_budget*>, C10_COMPILE_TIME_MAX_GPUS> budgets_{};
};

/// Allocates as PyTorch expects, for this thread's tenant.
troupe_status allocate_block(DeviceIndex index, troupe_device* device, std::size_t bytes,
                             cudaStream_t stream, bool external, void*& pointer);

/// Whether this thread has a tenant whose whole budget is less than `bytes`.
bool exceeds_budget(DeviceIndex index, troupe_device* device, std::size_t bytes);

} // namespace troupe_torch
