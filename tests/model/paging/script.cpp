#include "tests/model/paging/script.hpp"

#include <array>
#include <sstream>

namespace troupe::model::paging {
namespace {

constexpr std::array operation_names{
    "renew",    "drop",    "commit", "decommit",    "task",    "fill",  "upload",     "copy",
    "download", "capture", "launch", "evict",       "restore", "hold",  "touch_held", "let_go",
    "reopen",   "squeeze", "flood",  "lower_limit", "stall",   "pause", "settle",     "trim"};
static_assert(operation_names.size() == static_cast<std::size_t>(operation::trim) + 1);

void print(std::ostream& out, const step& each) {
  out << operation_names.at(static_cast<std::size_t>(each.what)) << " on s" << each.stream;
  for (const operand& touched : each.operands) {
    print_choice(out, touched.mode, {"write", "overwrite", "use"});
    out << (touched.whole ? " r" : " b") << touched.index;
  }
  print_choice(out, each.end, {"throws", "stopped", "past_deadline", "near_deadline"});
  print_choice(out, each.also, {"waits_at_gate", "temporary", "region_pointer"});
  print_choice(out, each.waits, {"brief", "one_try"});
  print_choice(out, each.variant, {"variant"});
  if (each.priority != 0)
    out << " priority=" << each.priority;
  if (each.bytes != 0)
    out << " bytes=" << each.bytes;
  out << " shape=" << each.shape;
}

} // namespace

std::string to_string(const script& whole) {
  std::ostringstream out;
  out << to_string(whole.where) << " limit=" << whole.limit_bytes
      << " host_limit=" << whole.host_limit_bytes << " budgets=" << whole.budget_bytes
      << " guaranteed=" << whole.guaranteed_bytes << " ballast=" << whole.ballast_bytes
      << " room_pages=" << whole.room_pages << " spare_pages=" << whole.spare_pages
      << " hold_back_ms=" << whole.hold_back_time.count();
  print_choice(out, !whole.caching, {"uncached"});
  print_choice(out, whole.shortcut, {"shortcut"});
  print_choice(out, whole.abrupt, {"abrupt"});
  print_choice(out, whole.overcommits, {"overcommits"});
  print_choice(out, whole.adopts, {"adopts"});
  print_choice(out, whole.reserves, {"reserves"});
  for (std::size_t index = 0; const region_plan& each : whole.regions) {
    out << "\nr" << index++ << ": owner=" << each.owner << " priority=" << each.priority
        << " most_pages=" << each.most_pages;
    print_choice(out, each.discards, {"discards"});
  }
  for (std::size_t index = 0; const slot_plan& each : whole.slots) {
    out << "\nb" << index++ << ": owner=" << each.owner;
    print_choice(out, each.kind, {"loaded", "pointer", "ordinary", "sparse"});
    if (each.region != none)
      out << " in r" << each.region;
  }
  for (std::size_t client = 0; client < whole.clients.size(); ++client) {
    for (std::size_t index = 0; const step& each : whole.clients[client]) {
      out << "\nstep " << client << '.' << index++ << ": ";
      print(out, each);
    }
  }
  return out.str();
}

} // namespace troupe::model::paging
