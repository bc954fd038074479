#pragma once

// What the functions of the stand-in share.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/xpu/control.hpp"

#include <xpu/runtime.h>

#include <map>
#include <optional>

namespace troupe::sim::xpu {

/// What the simulator does not know of the cards. Only a call may touch it.
struct cards {
  struct allocation {
    range bytes;
    int device = 0;
    bool l3 = false;
  };

  struct event {
    int device = 0;
    std::optional<void*> recorded_on{};
  };

  [[nodiscard]] const allocation* holder_of(address at) const;
  [[nodiscard]] std::size_t l3_in_use(int device) const;

  xpu::generation generation = generation::kl2;
  std::map<address, allocation> allocations{};
  std::map<void*, event> events{};
  std::map<void*, int> failed_streams{};
};

cards& installed();

/// Performs a call, and gives its result as the runtime does: zero, or a negated code.
int perform(const char* function, const std::function<void(call&)>& body);

/// The simulator's name for a stream, which must be the current device's and must not have failed.
void* working_stream(call& current, XPUStream stream);

/// The event, which must be the current device's.
cards::event& own_event(call& current, XPUEvent event);

/// Refuses a copy that is empty, or whose ends are not where `kind` and the current device say.
void check_ends(call& current, const void* to, range from, XPUMemcpyKind kind);

/// Refuses an address that is not in this device's memory. A real card would use its own.
void check_owner(const void* pointer, int device);

} // namespace troupe::sim::xpu
