// The workload's part that saves, restores and commits.

#include "tests/model/backend.hpp"
#include "tests/model/program.hpp"
#include "tests/model/workload.hpp"

namespace troupe::model {
namespace {

constexpr std::size_t page = 2 * mib;

void copy_all(task& running, view<const std::byte> from, view<std::byte> to) {
  backend_of(running.place()).copy(running.native_stream(), to.data(), from.data(), from.size());
}

} // namespace

// The host has room for one page, so the first region is saved there and the second on disk.
void workload::page_regions() {
  const budget tenant = gpu_.make_budget("pager", 2 * page);
  for (const std::size_t bytes : {small, page + small}) {
    const region home = gpu_.make_region("saved", {.budget = &tenant});
    const auto value = static_cast<std::uint8_t>(11 + paged_.size());
    buffer made = home.allocate(bytes);
    io_.fill(made, value).sync().get();
    paged_.push_back({home, std::move(made), value});
  }
  paged_[1].home.evict().get();
  if (const paging_stats now = gpu_.stats().paging; now.spilled_bytes == 0)
    fail("the workload has saved nothing to disk");
  expect_contents(compute_, paged_[0].bytes, paged_[0].value);

  const region scratch = gpu_.make_region("scratch", {.on_eviction = eviction::discard});
  buffer output = scratch.allocate(small);
  const graph step =
      compute_.capture({}, copy_all, read(paged_[1].bytes, {page}), overwrite(output)).get();
  const residency held = scratch.hold().get();
  compute_.launch(step);
  expect_contents(io_, output, paged_[1].value);
}

void workload::commit_pages() {
  sparse_buffer cache = compute_.allocate_sparse(64 * page);
  cache.commit({{0, small}, {8 * page, page}, {32 * page, small}}).get();
  compute_.fill(write(cache, {0, small}), 13);
  cache.decommit({{8 * page}});
  expect_contents(io_, cache, 13);
}

void workload::expect_paged_bytes() {
  for (const paged_buffer& each : paged_) {
    expect_contents(gpu_.default_stream(), each.bytes, each.value);
    each.home.evict().get();
    if (each.home.stats().resident_bytes != 0)
      fail("a region has stayed pinned after the failure");
  }
}

} // namespace troupe::model
