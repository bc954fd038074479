#include "actors/device/paging/page_mapper.hpp"

#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

extent page_mapper::reserve(std::size_t bytes, bool is_sparse) {
  const std::size_t size = round_up(std::clamp<std::size_t>(bytes, 1, max_limit), page_bytes());
  void* address = nullptr;
  const status result = bytes > max_limit
                            ? status{status::out_of_memory, 0, "the address space", "too small"}
                            : call().reserve_for_paging(size, is_sparse, address);
  if (!result)
    throw device_.fail(result, "taking addresses for " + format_bytes(bytes));
  auto* begin = static_cast<std::byte*>(address);
  nofail([&] { ranges_.emplace(begin, begin + size); });
  return {begin, begin + size};
}

void page_mapper::unreserve(extent addresses) {
  if (mapped_.lower_bound(addresses.begin) != mapped_.lower_bound(addresses.end))
    return; // The driver has kept a frame there, so both are offered again at the end.
  ranges_.erase(addresses.begin);
  device_.gave_back(call().unreserve(addresses.begin, addresses.size()), "addresses");
}

std::size_t page_mapper::match_spare_frames(std::span<const extent> ranges) {
  std::multimap<std::size_t, native_frame> matched;
  std::size_t fresh_bytes = 0;
  for (const extent range : ranges)
    for_each_frame_of(range, [&](extent place) {
      if (mapped_.contains(place.begin))
        return;
      if (auto fitting = spare_.extract(place.size()))
        matched.insert(std::move(fitting));
      else
        fresh_bytes += place.size();
    });
  release_spare_frames();
  spare_ = std::move(matched);
  return fresh_bytes;
}

status page_mapper::map(std::span<const extent> ranges) {
  status result;
  for (const extent range : ranges)
    for_each_frame_of(range, [&](extent place) { result = result ? map_frame(place) : result; });
  if (!result)
    for (const extent range : ranges)
      unmap(range, /*keeps_frames=*/false);
  release_spare_frames();
  return result;
}

void page_mapper::unmap(extent range, bool keeps_frames) {
  for (auto each = mapped_.lower_bound(range.begin);
       each != mapped_.end() && each->first < range.end;) {
    frame& own = each->second;
    const status result = keeps_frames ? call().detach_frame(each->first, own.bytes, own.native)
                                       : call().unmap(each->first, own.bytes);
    device_.gave_back(result, "memory");
    if (!result && device_.lost.get() == nullptr) {
      ++each;
      continue;
    }
    if (keeps_frames && own.native != no_frame)
      nofail([&] { spare_.emplace(own.bytes, own.native); });
    else
      release(own);
    each = mapped_.erase(each);
  }
}

void page_mapper::release_spare_frames() {
  while (!spare_.empty()) {
    const auto doomed = spare_.extract(spare_.begin());
    release({doomed.key(), doomed.mapped()});
  }
}

bool page_mapper::share_with(int peer) {
  return std::ranges::all_of(mapped_, [&](const auto& each) {
    return static_cast<bool>(call().share_pages(peer, each.first, each.second.bytes));
  });
}

void page_mapper::close() {
  using holding = lent_memory::holding;
  release_spare_frames();
  for (std::byte* from = nullptr; mapped_.lower_bound(from) != mapped_.end();) {
    const auto [begin, own] = *mapped_.lower_bound(from);
    from = begin + own.bytes;
    if (!device_.loans.take_over({holding::mapping, memory_kind::main, {begin, from}}))
      unmap({begin, from}, /*keeps_frames=*/false);
    else if (own.native != no_frame && !device_.runtime.process_is_exiting.is_set())
      device_.gave_back(call().release_frame(own.native, own.bytes),
                        "memory"); // The mapping stays.
  }
  mapped_.clear();
  for (const auto& [begin, end] : std::exchange(ranges_, {}))
    if (!device_.loans.take_over({holding::addresses, memory_kind::main, {begin, end}}))
      unreserve({begin, end});
}

template <class Fn>
void page_mapper::for_each_frame_of(extent range, Fn visit) const {
  const std::size_t most = device_.driver->traits().largest_frame_bytes;
  for (; !range.empty(); range.begin += std::min(most, range.size()))
    visit(extent{range.begin, range.begin + std::min(most, range.size())});
}

status page_mapper::map_frame(extent place) {
  if (mapped_.contains(place.begin))
    return {};
  memory_account& account = device_.main_memory;
  const auto spare = spare_.extract(place.size());
  frame own{place.size(), spare ? spare.mapped() : no_frame};
  assert(spare || account.reserved_bytes() + own.bytes <= account.limit_bytes());

  std::uint64_t calls = 0;
  const status result =
      device_.driver->virtual_memory()->map_frame(place.begin, own.bytes, own.native, calls);
  account.published.driver_calls.add(calls);
  if (!result && spare)
    release(own);
  if (!result)
    return result;
  if (!spare)
    account.taken_from_driver(own.bytes);
  nofail([&] { mapped_.emplace(place.begin, own); });
  heaps_source_.share_with_peers(place);
  return {};
}

void page_mapper::release(frame unmapped) {
  if (unmapped.native != no_frame)
    device_.gave_back(call().release_frame(unmapped.native, unmapped.bytes), "memory");
  device_.main_memory.given_to_driver(unmapped.bytes);
  if (!device_.where.on_host()) // The host's come back as zeros.
    heaps_source_.note_given_back(several_tenants);
}

capability::virtual_memory& page_mapper::call() noexcept {
  device_.main_memory.published.driver_calls.add(1);
  return *device_.driver->virtual_memory();
}

} // namespace troupe::detail
