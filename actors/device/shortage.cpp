#include "actors/device/shortage.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <functional>
#include <utility>

namespace troupe::detail {
namespace {

constexpr std::size_t holders_named = 3;

using holders = std::vector<std::pair<std::size_t, std::string>>;

std::string largest(const char* title, holders all) {
  std::erase_if(all, [](const auto& holder) { return holder.first == 0; });
  std::ranges::sort(all, std::greater{});
  std::string text;
  for (std::size_t rank = 0; rank < std::min(holders_named, all.size()); ++rank)
    text += fmt::format("{}{} {}", rank == 0 ? title : ", ", all[rank].second,
                        format_bytes(all[rank].first));
  return text;
}

holders streams_of(const device_state& device) {
  holders found;
  std::size_t closed_bytes = 0;
  device.streams.for_each([&](const stream_state& stream) {
    const std::size_t bytes = stream.held_bytes();
    if (stream.handle_count() == 0)
      closed_bytes += bytes;
    else
      found.emplace_back(bytes,
                         stream.label + (stream.holds_older_buffers ? " with closed ones" : ""));
  });
  found.emplace_back(closed_bytes, "closed ones");
  return found;
}

} // namespace

shortage fragmentation(heap_layout layout) {
  return {
      errc::out_of_memory,
      fmt::format("memory comes in {} of {}",
                  layout.paged ? "mappings of one or more pages" : "segments that are multiples",
                  format_bytes(layout.unit_bytes)),
      shortage::fragmented};
}

void shortage_report::add_budget(std::weak_ptr<budget_state> made) {
  if (budgets_.size() == budgets_.capacity()) {
    std::erase_if(budgets_, [](const auto& budget) { return budget.expired(); });
    budgets_.reserve(2 * budgets_.size());
  }
  budgets_.push_back(std::move(made));
}

std::string shortage_report::usage_text() const {
  const memory_stats now = device_.account(kind_).snapshot();
  std::string text = fmt::format("limit {}, live {}, pending {}, cached {}",
                                 format_bytes(now.limit_bytes), format_bytes(now.live_bytes),
                                 format_bytes(now.pending_bytes), format_bytes(now.cached_bytes));
  if (now.graph_bytes != 0)
    text += ", in graph pools " + format_bytes(now.graph_bytes);
  if (now.promised_bytes != 0)
    text += ", promised to reservations " + format_bytes(now.promised_bytes);
  if (now.guaranteed_bytes != 0)
    text += ", guaranteed to budgets " + format_bytes(now.guaranteed_bytes);
  if (const std::size_t paged = device_.account(kind_).paged_bytes.get(); paged != 0)
    text += ", live in regions and sparse buffers " + format_bytes(paged);
  if (kind_ == memory_kind::pinned)
    return text;

  holders tenants;
  for (const auto& each : budgets_)
    if (const auto budget = each.lock())
      tenants.emplace_back(budget->used_bytes(), fmt::format("\"{}\"", budget->name));
  return text + largest("; largest streams: ", streams_of(device_)) +
         largest("; largest budgets: ", std::move(tenants));
}

std::string shortage_report::explain(const shortage& why) const {
  if (why.cause != shortage::fragmented)
    return why.reason;
  const memory_stats now = device_.account(kind_).snapshot();
  const std::size_t kept = device_.account(kind_).kept_bytes();
  if (kept == 0 && now.graph_bytes == 0)
    return why.reason + ", and its blocks need more of them than the limit allows";
  if (kept == 0)
    return why.reason + ", and those that graph pools leave are too few";
  const std::size_t held = std::min(kept + now.graph_bytes, now.limit_bytes);
  return fmt::format(
      "the {} that are free are fragmented: {}, and live buffers{}{} hold all or part of too many",
      format_bytes(now.limit_bytes - held), why.reason,
      kept > now.live_bytes ? " and what is set aside" : "",
      now.graph_bytes != 0 ? " and graph pools" : "");
}

error shortage_report::refusal(const char* verb, std::size_t bytes, const shortage& why,
                               const std::string& usage_text) const {
  return {why.code, fmt::format("cannot {} {} on {}: {} ({})", verb, format_bytes(bytes),
                                to_string(device_.place_of(kind_)), explain(why), usage_text)};
}

} // namespace troupe::detail
