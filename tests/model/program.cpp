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

void print(std::ostream& out, const step& each) {
  out << operation_names.at(static_cast<std::size_t>(each.what));
  for (const auto& [name, index] : {std::pair{" on s", each.stream}, std::pair{" b", each.target},
                                    std::pair{" from b", each.source}, std::pair{" g", each.graph}})
    if (index != none)
      out << name << index;
  print_choice(out, each.mode, {"write", "overwrite", "use"});
  print_choice(out, each.by, {"run", "direct"});
  print_choice(out, each.via,
               {"temporary", "workspace", "inner_pointer", "outer_pointer", "inner_buffer"});
  print_choice(out, each.end, {"throws", "stopped", "stopped_too_late", "past_deadline"});
  print_choice(out, each.charged, {"small_budget", "large_budget", "reservation"});
  print_choice(out, each.waits, {"brief", "one_try"});
  print_choice(out, each.settled, {"cancel", "stop", "abandon"});
  print_choice(out, each.births, {"births"});
  print_choice(out, each.wraps, {"wraps"});
  print_choice(out, each.variant, {"variant"});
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
  print_choice(out, whole.shortcut, {"shortcut"});
  print_choice(out, whole.peer_access, {"peer_access"});
  print_choice(out, whole.short_queue, {"short_queue"});
  print_choice(out, whole.abrupt, {"abrupt"});
  print_choice(out, whole.no_copies, {"no_copies"});
  for (std::size_t index = 0; const stream_plan& each : whole.streams) {
    out << "\ns" << index++ << ": " << to_string(whole.devices[each.device]);
    print_choice(out, each.adopted, {"adopted"});
  }
  for (std::size_t index = 0; const slot_plan& each : whole.slots) {
    out << "\nb" << index++ << ": " << to_string(whole.devices[each.device]);
    print_choice(out, each.pinned, {"pinned"});
    print_choice(out, each.shared, {"shared"});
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
