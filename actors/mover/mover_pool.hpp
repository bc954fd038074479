#pragma once

#include "actors/mover/mover.hpp"

#include <array>
#include <memory>

namespace troupe::detail {

/// A device's movers, each of which starts with its first job and does its jobs in order. So a slow
/// save holds up no load, and neither holds up a commit. The device actor's.
class mover_pool {
public:
  enum lane { loading, saving, clearing };

  explicit mover_pool(device_state& device) noexcept : device_(device) {}

  /// Throws `out_of_memory` if there is no thread for it.
  void start(lane which);

  /// @pre That one has started.
  template <class Fn>
  void post(lane which, Fn work) noexcept {
    running& on = movers_[which];
    on.mailbox->receive(
        nofail_job([logic = on.logic, work = std::move(work)]() mutable { work(*logic); }));
  }

  /// Has each end after its jobs, and send `mover_stopped`. Returns how many will.
  std::size_t stop() noexcept;

private:
  struct running {
    std::shared_ptr<mover> logic;
    std::unique_ptr<receiver<job>> mailbox;
  };

  device_state& device_;
  std::shared_ptr<spill_file> spill_;
  std::array<running, 3> movers_;
};

} // namespace troupe::detail
