#include "actors/device/memory_source.hpp"

#include <algorithm>
#include <bit>

namespace troupe::detail {
namespace {

constexpr std::size_t least_unit = std::size_t{4} << 10;
constexpr std::size_t usual_unit = std::size_t{2} << 20;
constexpr std::size_t small_range = std::size_t{256} << 20;
constexpr std::size_t large_range = std::size_t{16} << 30;

/// Under a small limit the unit shrinks, as far as the driver allows, so that rounding costs
/// little.
heap_layout choose_layout(const device_state& device, memory_kind kind, std::size_t limit) {
  const bool paged = kind == memory_kind::main && device.virtual_memory;
  const std::size_t unit = std::clamp(std::bit_floor(limit / 256), least_unit, usual_unit);
  return {paged ? std::max(unit, device.driver->traits().page_bytes) : unit, paged};
}

/// Without direct access a copy is slower, but still right.
void note_staging(device_state& device, log_level level, int peer, const status& why) {
  device.runtime.log.write(level, "copies between " + to_string(device.where) + " and " +
                                      to_string({device.where.kind, peer}) +
                                      " go through the host: " + why.text());
}

std::size_t total(const std::vector<extent>& memory) noexcept {
  std::size_t bytes = 0;
  for (const extent& each : memory)
    bytes += each.size();
  return bytes;
}

/// Reports a failure to give something back. A lost device holds nothing any more.
bool is_gone(device_state& device, const status& result, std::string_view what) {
  device.gave_back(result, what);
  return result || device.lost.get() != nullptr;
}

extent extent_at(void* address, std::size_t bytes) noexcept {
  return {static_cast<std::byte*>(address), static_cast<std::byte*>(address) + bytes};
}

} // namespace

memory_source::memory_source(device_state& device, memory_kind kind)
    : device_(device), kind_(kind), account_(device.account(kind)),
      layout_(choose_layout(device, kind, account_.limit_bytes())) {}

status memory_source::grow(heap& short_heap, std::size_t bytes) {
  if (!layout_.paged)
    return add_segment(short_heap, bytes);

  auto plan = short_heap.plan_growth(bytes);
  if (!within_limit(plan ? plan->missing_bytes : round_up(bytes, layout_.unit_bytes)))
    return {status::out_of_memory};
  if (!plan) {
    if (const status reserved = add_range(short_heap, bytes); !reserved)
      return reserved;
    plan = short_heap.plan_growth(bytes);
  }
  for (const extent& pages : plan->missing) {
    if (const status mapped = call_pages().map(pages.begin, pages.size()); !mapped)
      return mapped;
    forget_refused(pages);
    count_reserved(short_heap, pages);
    short_heap.add_pages(pages);
    for (auto& [peer, whole] : peers_)
      whole = share(peer, pages) && whole;
  }
  return {};
}

bool memory_source::share_with(int peer, const std::vector<heap*>& heaps) {
  if (const auto known = peers_.find(peer); known != peers_.end())
    return known->second;
  if (const status reached = device_.driver->peers()->reach_peer(peer); !reached) {
    note_staging(device_, log_level::info, peer, reached);
    return false;
  }
  bool whole = true;
  for (const heap* each : heaps)
    for (const extent& pages : each->memory())
      whole = share(peer, pages) && whole;
  return peers_[peer] = whole;
}

bool memory_source::share(int peer, extent pages) {
  const status shared =
      layout_.paged ? call_pages().share_pages(peer, pages.begin, pages.size()) : status{};
  if (!shared)
    note_staging(device_, log_level::warning, peer, shared);
  return static_cast<bool>(shared);
}

std::size_t memory_source::shortfall(std::size_t bytes) const noexcept {
  const std::size_t wanted = account_.reserved_bytes() - leaving_bytes_ + bytes;
  return wanted - std::min(wanted, account_.limit_bytes());
}

std::size_t memory_source::give_back(const heap& from, std::vector<extent> evicted) {
  for (const extent& each : evicted)
    device_.runtime.record(event::heap_resized{from.owner(), each, false});
  if (!frees_by_reaper())
    return release_now(evicted);
  const std::size_t bytes = total(evicted);
  if (bytes != 0) {
    leaving_bytes_ += bytes;
    account_.published.driver_calls.add(evicted.size());

    // While a free waits for the device, other threads can launch nothing. This wait lets them.
    device_.reaper.send(
        reap{nofail_job([&gpu = *device_.driver] { (void)gpu.wait_for_device(); }), {}});
    const auto kept =
        nofail([this] { return kept_by_job_.emplace_back(std::make_shared<std::size_t>()); });
    auto free_all = [&device = device_, kind = kind_, segments = std::move(evicted), kept] {
      for (const extent& segment : segments)
        if (!is_gone(device, device.driver->free(kind, segment.begin), "memory"))
          *kept += segment.size();
    };
    const auto report = [&actor = device_.actor, kind = kind_, bytes] {
      actor.send(segments_freed{kind, bytes});
    };
    device_.reaper.send(reap{nofail_job(std::move(free_all)), nofail_job(report)});
  }
  return bytes;
}

void memory_source::freed(std::size_t bytes) noexcept {
  leaving_bytes_ -= bytes;
  account_.given_to_driver(bytes - *kept_by_job_.front());
  kept_by_job_.pop_front();
}

void memory_source::unreserve(const std::vector<extent>& ranges) {
  for (const extent& range : ranges)
    if (is_gone(device_, call_pages().unreserve(range.begin, range.size()), "addresses"))
      forget_refused(range);
}

void memory_source::close(heap& doomed) {
  release_now(doomed.memory());
  const std::vector<extent> regions = doomed.abandon();
  if (layout_.paged)
    unreserve(regions);
}

status memory_source::add_segment(heap& short_heap, std::size_t bytes) {
  const std::size_t size = round_up(bytes, layout_.unit_bytes);
  if (!within_limit(size))
    return {status::out_of_memory};
  void* address = nullptr;
  const status result = call().allocate(kind_, size, address);
  if (result) {
    count_reserved(short_heap, extent_at(address, size));
    short_heap.add_region(extent_at(address, size), bytes);
  }
  return result;
}

status memory_source::add_range(heap& short_heap, std::size_t bytes) {
  // Addresses are cheap, and blocks merge only within a range, so ask for plenty at first.
  const std::size_t usual = short_heap.is_small(bytes) ? small_range : large_range;
  const std::size_t plenty = std::max(2 * bytes, std::min(usual, 4 * account_.limit_bytes()));
  status result;
  for (const std::size_t wanted : {plenty, bytes}) {
    const std::size_t size = round_up(wanted, layout_.unit_bytes);
    void* address = nullptr;
    if ((result = call_pages().reserve(size, address))) {
      short_heap.add_region(extent_at(address, size), bytes);
      break;
    }
  }
  return result;
}

bool memory_source::within_limit(std::size_t more_bytes) const noexcept {
  return account_.reserved_bytes() + more_bytes <= account_.limit_bytes();
}

void memory_source::count_reserved(const heap& grown, extent memory) noexcept {
  device_.runtime.record(event::heap_resized{grown.owner(), memory, true});
  account_.taken_from_driver(memory.size());
}

std::size_t memory_source::release_now(const std::vector<extent>& memory) {
  std::size_t released = 0;
  for (const extent& each : memory) {
    std::size_t bytes = 0;
    if (layout_.paged)
      bytes = unmap(each);
    else if (is_gone(device_, call().free(kind_, each.begin), "memory"))
      bytes = each.size();
    account_.given_to_driver(bytes);
    released += bytes;
  }
  return released;
}

/// Page by page, so that it is known which ones stay.
std::size_t memory_source::unmap(extent pages) {
  capability::virtual_memory& driver = call_pages();
  status first_failure;
  std::vector<std::byte*> staying;
  for (std::byte* page = pages.begin; page != pages.end; page += layout_.unit_bytes) {
    if (const status result = driver.unmap(page, layout_.unit_bytes); !result) {
      first_failure = first_failure ? result : first_failure;
      staying.push_back(page);
    }
  }
  if (is_gone(device_, first_failure, "memory"))
    return pages.size();
  refused_pages_.insert(staying.begin(), staying.end());
  return pages.size() - staying.size() * layout_.unit_bytes;
}

/// The pages in `range` have gone with it, or are about to be counted as a heap's again.
void memory_source::forget_refused(extent range) noexcept {
  auto page = refused_pages_.lower_bound(range.begin);
  for (; page != refused_pages_.end() && *page < range.end; page = refused_pages_.erase(page))
    account_.given_to_driver(layout_.unit_bytes);
}

driver& memory_source::call() noexcept {
  account_.published.driver_calls.add(1);
  return *device_.driver;
}

} // namespace troupe::detail
