#include "actors/device/memory_source.hpp"

#include <algorithm>
#include <bit>
#include <cassert>

namespace troupe::detail {
namespace {

constexpr std::size_t least_unit = std::size_t{4} << 10;
constexpr std::size_t usual_unit = std::size_t{2} << 20;
constexpr std::size_t small_range = std::size_t{256} << 20;
constexpr std::size_t large_range = std::size_t{16} << 30;

/// A GPU's first few ranges for large blocks each span all of its memory, so that a heap need never
/// leave a gap at the end of one. The host's addresses may be limited, and `malloc` needs them too.
constexpr std::size_t most_whole_ranges = 8;

/// A driver charges for each mapping, and hardly for its size. But one live block keeps all of a
/// mapping, so each is at most a small share of the limit.
constexpr std::size_t largest_mapping = std::size_t{128} << 20;
constexpr std::size_t least_mappings_in_limit = 256;

/// The last of the limit is mapped page by page, and no sooner than it is needed. That is half of a
/// small limit, and a few GiB of a large one.
constexpr std::size_t scarce_bytes = std::size_t{4} << 30;

/// How many of its largest free blocks a heap tries to extend, while there is room.
constexpr std::size_t quick_looks = 16;

/// How many it looks at for whole segments.
constexpr std::size_t segment_looks = 128;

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

void note_segments(device_state& device, const status& why) {
  device.runtime.log.write(log_level::info,
                           to_string(device.where) +
                               " takes segments where it can get no addresses: " + why.text());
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

growth_plan memory_source::plan(const heap& short_heap, std::size_t bytes, bool thorough) const {
  return space_.plan(short_heap, bytes, thorough ? SIZE_MAX : quick_looks,
                     address_space::open_ends::own);
}

status memory_source::grow(heap& short_heap, std::size_t bytes, growth_plan plan,
                           std::size_t ample_bytes) {
  if (!within_limit(plan.missing_bytes))
    return {status::out_of_memory};
  if (!layout_.paged)
    return add_segment(short_heap, bytes, ample_bytes);

  if (plan.needs_new_region()) {
    const status reserved = add_range(short_heap, bytes);
    if (reserved.code == status::lost)
      return reserved;
    plan = space_.plan(short_heap, bytes, quick_looks,
                       reserved ? address_space::open_ends::own : address_space::open_ends::any);
    if (plan.needs_new_region()) {
      if (!std::exchange(lacked_addresses_, true))
        note_segments(device_, reserved);
      return add_segment(short_heap, bytes, ample_bytes);
    }
  }

  for (const extent pages : plan.missing) {
    const std::size_t ample =
        std::min({round_up(ample_bytes, layout_.unit_bytes), next_mapping_bytes(0),
                  space_.open_end_at(pages.begin).size()});
    status mapped{status::out_of_memory};
    if (ample > pages.size() && has_plenty(ample + plan.missing_bytes))
      mapped = add_pages(short_heap, {pages.begin, pages.begin + ample}, plan.base, bytes);
    if (mapped.code == status::out_of_memory)
      mapped = add_pages(short_heap, pages, plan.base, bytes);
    if (!mapped)
      return mapped;
  }
  return {};
}

bool memory_source::share_with(int peer) {
  if (const auto known = peers_.find(peer); known != peers_.end())
    return known->second;
  if (const status reached = device_.driver->peers()->reach_peer(peer); !reached) {
    note_staging(device_, log_level::info, peer, reached);
    return false;
  }
  bool whole = true;
  for (extent each = space_.mapping_from(nullptr); !each.empty() && whole;
       each = space_.mapping_from(each.end))
    whole = space_.is_segment(each.begin) || share(peer, each);
  return peers_[peer] = whole;
}

void memory_source::share_with_peers(extent pages) {
  for (auto& [peer, whole] : peers_)
    whole = share(peer, pages) && whole;
}

bool memory_source::share(int peer, extent pages) {
  const status shared = call_pages().share_pages(peer, pages.begin, pages.size());
  if (!shared)
    note_staging(device_, log_level::warning, peer, shared);
  return static_cast<bool>(shared);
}

std::size_t memory_source::free_segment_bytes(const heap& in, std::uint8_t last_class) const {
  std::size_t bytes = 0;
  for (std::uint8_t size_class = 0; size_class <= last_class; ++size_class) {
    in.for_each_free_end(size_class, segment_looks, [&](const block& free) {
      if (const extent first = space_.mapping_from(free.base);
          space_.is_segment(free.base) && free.memory.covers(first))
        bytes += first.size();
    });
  }
  return bytes;
}

std::size_t memory_source::shortfall(std::size_t bytes) const noexcept {
  const std::size_t wanted = staying_bytes() + bytes;
  return wanted - std::min(wanted, account_.limit_bytes());
}

std::size_t memory_source::evict(heap& from, std::size_t wanted_bytes, spared keep,
                                 std::vector<extent>& evicted) noexcept {
  const idle_search search{.least_bytes = std::max(layout_.unit_bytes, keep.mappings_under),
                           .wanted_bytes = wanted_bytes,
                           .spared = keep.pages};
  const auto whole_mappings = [&](extent idle, std::size_t still_wanted, const block& in) {
    if (in.size_class > keep.classes_above)
      return extent{};
    const bool in_segment = space_.is_segment(in.base);
    if (!in_segment && device_.driver->traits().unmaps_pages && keep.mappings_under == 0)
      space_.cut_out(idle, in.base, still_wanted);
    const extent whole = space_.whole_mappings(idle, still_wanted, keep.mappings_under);
    return in_segment && whole.size() >= keep.segments_from ? extent{} : whole;
  };
  std::size_t bytes = 0;
  for (const idle_range& each : nofail([&] { return from.take_idle(search, whole_mappings); })) {
    note_given_back(each.tenants);
    device_.runtime.record(event::heap_resized{from.owner(), each.memory, false});
    nofail([&] { evicted.push_back(each.memory); });
    bytes += each.memory.size();
  }
  return bytes;
}

std::size_t memory_source::give_back(const std::vector<extent>& evicted) {
  std::size_t bytes = 0;
  std::vector<extent> segments; // For the reaper.
  std::size_t reaped_bytes = 0;
  for (const extent each : evicted) {
    if (!device_.driver->traits().free_waits || !space_.is_segment(each.begin)) {
      bytes += release_now(each);
      continue;
    }
    space_.remove_mapping(each);
    nofail([&] { segments.push_back(each); });
    reaped_bytes += each.size();
  }
  if (reaped_bytes != 0)
    send_to_reaper(std::move(segments), reaped_bytes);
  return bytes + reaped_bytes;
}

void memory_source::send_to_reaper(std::vector<extent> segments, std::size_t bytes) {
  leaving_bytes_ += bytes;
  account_.published.driver_calls.add(segments.size());

  // While a free waits for the device, other threads can launch nothing. This wait lets them.
  device_.reaper.send(
      reap{nofail_job([&gpu = *device_.driver] { (void)gpu.wait_for_device(); }), {}});
  const auto kept =
      nofail([this] { return kept_by_job_.emplace_back(std::make_shared<std::size_t>()); });
  auto free_all = [&device = device_, kind = kind_, segments = std::move(segments), kept] {
    for (const extent& segment : segments)
      if (!is_gone(device, device.driver->free(kind, segment.begin), "memory"))
        *kept += segment.size();
  };
  const auto report = [&actor = device_.actor, kind = kind_, bytes] {
    actor.send(segments_freed{kind, bytes});
  };
  device_.reaper.send(reap{nofail_job(std::move(free_all)), nofail_job(report)});
}

void memory_source::freed(std::size_t bytes) noexcept {
  leaving_bytes_ -= bytes;
  account_.given_to_driver(bytes - *kept_by_job_.front());
  kept_by_job_.pop_front();
}

void memory_source::unreserve_empty_ranges() {
  for (const extent range : space_.take_empty_ranges())
    unreserve(range);
}

void memory_source::close() {
  using holding = lent_memory::holding;
  for (extent each = space_.mapping_from(nullptr); !each.empty();
       each = space_.mapping_from(each.end))
    if (!device_.loans.take_over(
            {space_.is_segment(each.begin) ? holding::segment : holding::mapping, kind_, each}))
      release_now(each);
  for (const extent range : space_.ranges())
    if (!device_.loans.take_over({holding::addresses, kind_, range}))
      unreserve(range);
}

status memory_source::add_segment(heap& short_heap, std::size_t bytes, std::size_t ample_bytes) {
  const std::size_t least = round_up(bytes, layout_.unit_bytes);
  std::size_t size = round_up(ample_bytes, layout_.unit_bytes);
  void* address = nullptr;
  status result{status::out_of_memory};
  if (size > least && within_limit(2 * size))
    result = call().allocate(kind_, size, address);
  if (result.code == status::out_of_memory)
    result = call().allocate(kind_, size = least, address);
  if (!result)
    return result;

  const extent segment = extent_at(address, size);
  space_.add_mapping(segment, segment.begin);
  account_.taken_from_driver(size);
  // The host's segments come from `malloc`, which may have had anyone's data.
  lend_new(short_heap, {.memory = segment,
                        .base = segment.begin,
                        .size_class = layout_.size_class_of(bytes),
                        .tenants = device_.where.on_host() ? several_tenants : no_tenant});
  return result;
}

status memory_source::add_range(const heap& short_heap, std::size_t bytes) {
  // Addresses are cheap, and blocks merge only within a range, so ask for plenty at first.
  const std::size_t usual = layout_.is_small(bytes) ? small_range : large_range;
  const std::size_t plenty = std::max(2 * bytes, std::min(usual, 4 * account_.limit_bytes()));
  const std::size_t whole = std::min(account_.limit_bytes(), device_.driver->traits().memory_bytes);
  const auto reserve = [&](std::size_t wanted) {
    const std::size_t size = round_up(wanted, layout_.unit_bytes);
    void* address = nullptr;
    const status result = call_pages().reserve(size, address);
    if (result)
      space_.add_range(extent_at(address, size), layout_.size_class_of(bytes), short_heap);
    return result;
  };

  status result{status::out_of_memory};
  if (whole > plenty && !layout_.is_small(bytes) && !device_.where.on_host() &&
      space_.range_count() < most_whole_ranges)
    result = reserve(whole);
  for (const std::size_t wanted : {plenty, bytes})
    if (!result)
      result = reserve(wanted);
  return result;
}

/// Maps all of them or none.
status memory_source::add_pages(heap& short_heap, extent pages, std::byte* base,
                                std::size_t for_bytes) {
  capability::virtual_memory& driver = *device_.driver->virtual_memory();
  status result = driver.check_room(pages.size());
  extent mapped{pages.begin, pages.begin};
  while (result && mapped.end != pages.end) {
    const std::size_t size =
        std::min(pages.size() - mapped.size(), next_mapping_bytes(mapped.size()));
    std::uint64_t calls = 0;
    if ((result = driver.map(mapped.end, size, calls))) {
      space_.add_mapping(extent_at(mapped.end, size), base);
      mapped.end += size;
    }
    account_.published.driver_calls.add(calls);
  }
  account_.taken_from_driver(mapped.size());
  if (!result) {
    release_now(mapped);
    return result;
  }

  lend_new(short_heap,
           {pages, base, layout_.size_class_of(for_bytes), !space_.open_end_at(pages.end).empty()});
  share_with_peers(pages);
  return {};
}

// No driver promises to clear what it hands out again within one process.
void memory_source::lend_new(heap& grown, idle_range memory) noexcept {
  device_.runtime.record(event::heap_resized{grown.owner(), memory.memory, true});
  memory.tenants = either(memory.tenants, with_driver_);
  grown.add(memory);
}

bool memory_source::within_limit(std::size_t more_bytes) const noexcept {
  return account_.reserved_bytes() + more_bytes <= account_.limit_bytes();
}

bool memory_source::has_plenty(std::size_t more_bytes) const noexcept {
  return within_limit(more_bytes + std::min(account_.limit_bytes() / 2, scarce_bytes));
}

/// The most that one mapping may have, once `after_bytes` more are reserved.
std::size_t memory_source::next_mapping_bytes(std::size_t after_bytes) const noexcept {
  const std::size_t share = std::bit_floor(account_.limit_bytes() / least_mappings_in_limit);
  const std::size_t most = std::max(std::min(share, largest_mapping), layout_.unit_bytes);
  return has_plenty(after_bytes + most) ? most : layout_.unit_bytes;
}

// Pages that the driver keeps stay on record, in no heap, and are offered again at the end.
std::size_t memory_source::release_now(extent mappings) {
  std::size_t released = 0;
  bool refused = false;
  for (extent each = space_.mapping_from(mappings.begin); !each.empty() && mappings.covers(each);
       each = space_.mapping_from(each.end)) {
    const bool segment = space_.is_segment(each.begin);
    const status result =
        segment ? call().free(kind_, each.begin) : call_pages().unmap(each.begin, each.size());
    if (!result && !std::exchange(refused, true))
      device_.gave_back(result, "memory");
    const bool gone = result || device_.lost.get() != nullptr;
    if (gone || segment)
      space_.remove_mapping(each);
    released += gone ? each.size() : 0;
  }
  account_.given_to_driver(released);
  return released;
}

void memory_source::unreserve(extent range) {
  device_.gave_back(call_pages().unreserve(range.begin, range.size()), "addresses");
}

driver& memory_source::call() noexcept {
  account_.published.driver_calls.add(1);
  return *device_.driver;
}

} // namespace troupe::detail
