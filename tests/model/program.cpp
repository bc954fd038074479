#include "tests/model/program.hpp"

#include <array>
#include <sstream>

namespace troupe::model {
namespace {

constexpr std::array operation_names{
    "allocate", "request",  "reserve", "amend",   "set_limit", "watch",      "claim",
    "drop",     "swap",     "fill",    "upload",  "copy",      "download",   "task",
    "use",      "gather",   "inspect", "capture", "launch",    "drop_graph", "await_mark",
    "sync",     "trim",     "drain",   "reopen",  "hold",      "stall",      "pause",
    "catch_up", "overtake", "visit",   "forget",  "plan",      "resize",     "release"};
static_assert(operation_names.size() == static_cast<std::size_t>(operation::release) + 1);

/// Writes the name of any value but the first, which is the ordinary one.
template <class Enum>
void print(std::ostream& out, Enum value, std::initializer_list<const char*> other_names) {
  if (value != Enum{})
    out << ' ' << other_names.begin()[static_cast<std::size_t>(value) - 1];
}

void print(std::ostream& out, const step& each) {
  out << operation_names.at(static_cast<std::size_t>(each.what));
  for (const auto& [name, index] : {std::pair{" on s", each.stream}, std::pair{" b", each.target},
                                    std::pair{" from b", each.source}, std::pair{" g", each.graph}})
    if (index != none)
      out << name << index;
  print(out, each.mode, {"write", "overwrite", "use"});
  print(out, each.by, {"run", "direct"});
  print(out, each.via,
        {"temporary", "workspace", "inner_pointer", "outer_pointer", "inner_buffer"});
  print(out, each.end, {"throws", "stopped", "stopped_too_late", "past_deadline"});
  print(out, each.charged, {"small_budget", "large_budget", "reservation"});
  print(out, each.waits, {"brief", "one_try"});
  print(out, each.settled, {"cancel", "stop", "abandon"});
  print(out, each.births, {"births"});
  print(out, each.wraps, {"wraps"});
  print(out, each.variant, {"variant"});
  if (each.reservation != 0)
    out << " r" << each.reservation;
  if (each.priority != 0)
    out << " priority=" << each.priority;
  if (each.bytes != 0)
    out << " bytes=" << each.bytes;
  if (each.value != 0)
    out << " value=" << int{each.value};
  if (each.shape != 0)
    out << " shape=" << each.shape;
}

} // namespace

std::string to_string(const program& whole) {
  std::ostringstream out;
  out << (whole.virtual_memory ? "pages" : "segments") << (whole.caching ? "" : " uncached")
      << " limit=" << whole.limit_bytes << " release_threshold=" << whole.release_threshold
      << " hold_back_ms=" << whole.hold_back_time.count();
  print(out, whole.shortcut, {"shortcut"});
  print(out, whole.peer_access, {"peer_access"});
  print(out, whole.short_queue, {"short_queue"});
  print(out, whole.abrupt, {"abrupt"});
  print(out, whole.no_copies, {"no_copies"});
  for (std::size_t index = 0; const stream_plan& each : whole.streams) {
    out << "\ns" << index++ << ": " << to_string(whole.devices[each.device]);
    print(out, each.adopted, {"adopted"});
  }
  for (std::size_t index = 0; const slot_plan& each : whole.slots) {
    out << "\nb" << index++ << ": " << to_string(whole.devices[each.device]);
    print(out, each.pinned, {"pinned"});
    print(out, each.shared, {"shared"});
  }
  for (std::size_t thread = 0; thread < whole.threads.size(); ++thread) {
    for (std::size_t index = 0; const step& each : whole.threads[thread]) {
      out << "\nstep " << thread << '.' << index++ << ": ";
      print(out, each);
    }
  }
  return out.str();
}

} // namespace troupe::model
