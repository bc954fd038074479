#include "tests/doubles/sim/memory.hpp"

#include "tests/doubles/sim/outcome.hpp"

#include <spdlog/fmt/fmt.h>
#include <sys/mman.h>

#include <algorithm>

namespace troupe::sim {
namespace {

// The manuals promise the first, and a real driver gives the second.
constexpr std::size_t promised_alignment = 256;
constexpr std::size_t usual_alignment = 512;
constexpr address last_device_address = first_device_address * 8;

/// The entry whose `bytes` hold `at`, or null.
template <class Entry>
const Entry* holder(const std::map<address, Entry>& entries, address at) {
  const auto next = entries.upper_bound(at);
  if (next == entries.begin())
    return nullptr;
  const Entry& entry = std::prev(next)->second;
  return at < entry.bytes.end ? &entry : nullptr;
}

void require_whole_pages(std::size_t bytes) {
  if (bytes == 0 || bytes % page_bytes != 0)
    refuse(fmt::format("{} bytes are not whole pages", bytes));
}

address map_host_memory(range where, int protection, int flags) {
  void* mapped = mmap(pointer_to(where.begin), where.size(), protection,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  if (mapped == MAP_FAILED) // NOLINT(performance-no-int-to-ptr)
    fail(reason::out_of_memory);
  return address_of(mapped);
}

} // namespace

memory::memory(const settings& machine)
    : capacity_(machine.memory_bytes),
      segment_alignment_(machine.lenient ? usual_alignment : promised_alignment),
      peer_access_(machine.peer_access), accounts_(static_cast<std::size_t>(machine.device_count)) {
}

memory::~memory() {
  for (const auto& [begin, allocated] : segments_)
    if (allocated.kind == memory_kind::pinned)
      munmap(pointer_to(begin), allocated.bytes.size());
}

address memory::allocate(memory_kind kind, int device, std::size_t bytes, bool portable) {
  address begin = 0;
  if (kind == memory_kind::pinned) {
    begin = map_host_memory(bytes_at(0, bytes), PROT_READ | PROT_WRITE, 0);
    account(device).pinned_bytes += bytes;
  } else {
    begin = take_addresses(std::min(bytes, capacity_), segment_alignment_);
    charge(device, bytes);
  }
  segments_[begin] = {bytes_at(begin, bytes), kind, device, portable};
  return begin;
}

memory::segment memory::segment_at(memory_kind kind, address begin) const {
  const auto found = segments_.find(begin);
  if (found == segments_.end() || found->second.kind != kind)
    refuse(fmt::format("no allocation of {} memory starts at {:#x}",
                       kind == memory_kind::pinned ? "pinned" : "device", begin));
  if (found->second.freed)
    refuse(to_string(found->second.bytes) + " are already freed");
  return found->second;
}

void memory::free(memory_kind kind, address begin) {
  const segment freed = segment_at(kind, begin);
  if (kind == memory_kind::pinned) {
    // The pages go but the addresses stay taken, or they could come back as pageable memory.
    map_host_memory(freed.bytes, PROT_NONE, MAP_FIXED);
    account(freed.device).pinned_bytes -= freed.bytes.size();
  } else {
    account(freed.device).device_bytes -= freed.bytes.size();
  }
  segments_.at(begin).freed = true;
}

address memory::reserve(int device, std::size_t bytes, std::size_t alignment) {
  require_whole_pages(bytes);
  if (alignment != 0 && !std::has_single_bit(alignment))
    refuse(fmt::format("an alignment of {} is not a power of two", alignment));
  const address begin = take_addresses(bytes, std::max(alignment, page_bytes));
  reservations_[begin] = {bytes_at(begin, bytes), device};
  ++account(device).address_ranges;
  return begin;
}

void memory::unreserve(range where) {
  const reservation* reserved = holder(reservations_, where.begin);
  if (reserved == nullptr || reserved->bytes != where)
    refuse(to_string(where) + " are not exactly one reservation");
  if (any_mapping_in(where))
    refuse(to_string(where) + " still have pages mapped");
  --account(reserved->device).address_ranges;
  reservations_.erase(where.begin);
}

page_handle memory::create_pages(int device, std::size_t bytes, bool shareable) {
  require_whole_pages(bytes);
  charge(device, bytes);
  account(device).shareable_bytes += shareable ? bytes : 0;
  pages_[next_handle_] = {bytes, device, shareable};
  return next_handle_++;
}

void memory::release_pages(page_handle handle) {
  held_pages(handle).released = true;
  reclaim_if_unused(handle);
}

void memory::map(range where, page_handle handle) {
  pages& physical = held_pages(handle);
  const reservation* reserved = holder(reservations_, where.begin);
  if (where.begin % page_bytes != 0)
    refuse(to_string(where) + " do not start on a page boundary");
  if (where.size() != physical.bytes)
    refuse(fmt::format("{} cannot map a handle of {} bytes", to_string(where), physical.bytes));
  if (reserved == nullptr || where.end > reserved->bytes.end)
    refuse(to_string(where) + " are not inside a reservation");
  if (any_mapping_in(where))
    refuse(to_string(where) + " are already mapped");
  mappings_[where.begin] = {where, handle};
  ++physical.mappings;
}

void memory::grant(range where, const std::vector<int>& devices) {
  const std::vector<mapping*> run = whole_mappings(where);
  for (const mapping* mapped : run)
    for (const int device : devices)
      if (!peer_access_ && device != pages_.at(mapped->handle).device)
        fail(reason::invalid_device);
  for (mapping* mapped : run)
    mapped->granted.insert(devices.begin(), devices.end());
}

void memory::unmap(range where) {
  for (const mapping* mapped : whole_mappings(where)) {
    --pages_.at(mapped->handle).mappings;
    reclaim_if_unused(mapped->handle);
  }
  mappings_.erase(mappings_.lower_bound(where.begin), mappings_.lower_bound(where.end));
}

void memory::enable_peer(int device, int owner) {
  if (!peer_access_ || device == owner)
    fail(reason::invalid_device);
  if (!peers_.emplace(device, owner).second)
    fail(reason::peer_already_enabled);
}

std::optional<std::string> memory::obstacle(range where, engine by) const {
  if (where.begin == 0 || where.end < where.begin)
    return "that is no memory at all";
  if (const segment* allocated = holder(segments_, where.begin)) {
    if (allocated->freed)
      return "that memory is freed";
    if (where.end > allocated->bytes.end)
      return "that runs past the end of an allocation of " + to_string(allocated->bytes);
    if (by.kind == engine::kernel && allocated->kind == memory_kind::device &&
        allocated->device != by.device && !peers_.contains({by.device, allocated->device}))
      return fmt::format("that memory belongs to device {}", allocated->device);
  } else if (on_device(where.begin)) {
    return mapping_obstacle(where, by);
  }
  if (by.kind == engine::kernel && pageable(where.begin, by.device))
    return fmt::format("that is pageable host memory to device {}", by.device);
  return std::nullopt;
}

std::optional<int> memory::owner(address at) const {
  if (const mapping* mapped = holder(mappings_, at))
    return pages_.at(mapped->handle).device;
  const segment* allocated = on_device(at) ? holder(segments_, at) : nullptr;
  return allocated != nullptr ? std::optional{allocated->device} : std::nullopt;
}

bool memory::pageable(address at, int device) const {
  if (on_device(at))
    return false;
  const segment* pinned = holder(segments_, at);
  return pinned == nullptr || (!pinned->portable && pinned->device != device);
}

usage memory::in_use(int device) const {
  return accounts_.at(static_cast<std::size_t>(device));
}

holdings memory::held() const {
  holdings total{.device_allocations = pages_.size(), .address_ranges = reservations_.size()};
  for (const auto& [begin, each] : segments_)
    if (!each.freed)
      ++(each.kind == memory_kind::pinned ? total.pinned_allocations : total.device_allocations);
  return total;
}

std::size_t memory::inaccessible_pages() const {
  std::set<page_handle> accessible;
  for (const auto& [begin, mapped] : mappings_)
    if (!mapped.granted.empty())
      accessible.insert(mapped.handle);
  return pages_.size() - accessible.size();
}

void memory::charge(int device, std::size_t bytes) {
  std::size_t& used = account(device).device_bytes;
  if (bytes > capacity_ - used)
    fail(reason::out_of_memory);
  used += bytes;
}

address memory::take_addresses(std::size_t bytes, std::size_t alignment) {
  // Always skips a little, so that an overrun cannot land in a neighbour.
  const address begin = (next_address_ / alignment + 1) * alignment;
  if (begin > last_device_address || bytes > last_device_address - begin)
    fail(reason::out_of_memory);
  next_address_ = begin + bytes;
  return begin;
}

memory::pages& memory::held_pages(page_handle handle) {
  const auto found = pages_.find(handle);
  if (found == pages_.end() || found->second.released)
    refuse(fmt::format("page handle {} is released or was never created", handle));
  return found->second;
}

void memory::reclaim_if_unused(page_handle handle) {
  const pages& physical = pages_.at(handle);
  if (!physical.released || physical.mappings > 0)
    return;
  account(physical.device).device_bytes -= physical.bytes;
  account(physical.device).shareable_bytes -= physical.shareable ? physical.bytes : 0;
  pages_.erase(handle);
}

bool memory::any_mapping_in(range where) const {
  const auto next = mappings_.lower_bound(where.end);
  return next != mappings_.begin() && std::prev(next)->second.bytes.overlaps(where);
}

std::vector<memory::mapping*> memory::whole_mappings(range where) {
  std::vector<mapping*> found;
  address at = where.begin;
  do {
    const auto next = mappings_.find(at);
    if (next == mappings_.end() || next->second.bytes.end > where.end)
      refuse(to_string(where) + " are not a run of whole mappings");
    found.push_back(&next->second);
    at = next->second.bytes.end;
  } while (at < where.end);
  return found;
}

std::optional<std::string> memory::mapping_obstacle(range where, engine by) const {
  for (address at = where.begin; at < where.end;) {
    const mapping* mapped = holder(mappings_, at);
    if (mapped == nullptr)
      return fmt::format("{:#x} is not mapped", at);
    if (by.kind == engine::peer_copy ? mapped->granted.empty()
                                     : !mapped->granted.contains(by.device))
      return fmt::format("access to {:#x} was never granted to device {}", at, by.device);
    at = mapped->bytes.end;
  }
  return std::nullopt;
}

} // namespace troupe::sim
