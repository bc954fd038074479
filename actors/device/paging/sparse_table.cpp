#include "actors/device/paging/sparse_table.hpp"

#include "actors/device/admission.hpp"
#include "actors/shared/runtime_state.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// One for the keys and one for the values of each of 64 layers.
constexpr std::size_t most_ready_pages = 128;

/// On the CPU a page costs next to nothing until it is touched.
bool keeps_ready_pages(const device_state& device) noexcept {
  return !device.where.on_host() && device.runtime.settings.caching;
}

/// Visits the pages in `run` that a table has.
template <class Pages, class Fn>
void for_each_in(Pages& pages, interval run, Fn visit) {
  for (auto each = pages.lower_bound(run.begin); each != pages.end() && each->first < run.end;
       ++each)
    visit(each->first, each->second);
}

} // namespace

void sparse_table::open(std::shared_ptr<sparse_block> block) {
  const extent addresses = mapper_.reserve(block->requested_bytes, /*is_sparse=*/true);
  if (block->requested_bytes != 0) {
    block->base = addresses.begin;
    block->memory = {addresses.begin, addresses.begin + block->requested_bytes};
  }
  const sparse_block* key = block.get();
  entries_.emplace(key, entry{std::move(block), addresses});
}

std::optional<std::size_t> sparse_table::missing_bytes(const commit_order& order) const {
  const auto own = entries_.find(order.block.get());
  if (own == entries_.end() || own->second.is_dropped)
    return std::nullopt;
  std::size_t missing = 0;
  for (const interval run : pages_of(order.parts)) {
    missing += run.size();
    for_each_in(own->second.pages, run, [&](std::size_t, const page& each) {
      missing -= each.state != page::ready ? 1 : 0;
    });
  }
  return missing * mapper_.page_bytes();
}

std::vector<extent> sparse_table::unmapped_pages(const commit_order& order) const {
  const entry& own = entries_.at(order.block.get());
  std::vector<extent> found;
  for (const interval run : pages_of(order.parts))
    for (std::size_t index = run.begin; index < run.end; ++index)
      if (!own.pages.contains(index))
        found.push_back(memory_of(own, index));
  return found;
}

status sparse_table::make_ready(const commit_order& order, std::span<const extent> pages) {
  entry& own = entries_.at(order.block.get());
  const status result = mapper_.map(pages);
  for (const extent each : result ? pages : std::span<const extent>{})
    add_ready(own, static_cast<std::size_t>(each.begin - own.addresses.begin) / each.size());
  return result;
}

void sparse_table::commit(waiter& granted, std::uint64_t grant) {
  entry& own = entries_.at(granted.commit->block.get());
  budget_state* tenant = own.block->charged_to.get();
  const bool clears =
      tenant != nullptr && tenant->clears && device_.tenants.get() != tenant->tenant;
  open_commit made{&own, granted.commit};
  std::vector<extent> to_clear;
  bool waits = false;
  for (const interval run : pages_of(made.order->parts)) {
    for_each_in(own.pages, run, [&](std::size_t index, page& each) {
      nofail([&] { made.pages.push_back(index); });
      ++each.commits;
      if (each.state == page::ready) {
        ready_.erase(each.among_ready);
        each = {page::live, each.needs_clearing && clears, each.commits, 0, grant};
        if (each.needs_clearing) {
          nofail([&] { made.cleared_pages.push_back(index); });
          nofail([&] { to_clear.push_back(memory_of(own, index)); });
        }
      }
      waits = waits || each.needs_clearing;
      update(own, index);
    });
    if (granted.total_bytes != 0 && keeps_ready_pages(device_))
      nofail([&] { likely_next_.emplace_back(own.block.get(), run.end); });
  }
  own.block->committed_bytes.add(granted.total_bytes);
  accounts_.pages_charged(tenant, granted.total_bytes);
  ++own.operations;
  made.answer = std::move(granted.answer);
  made.on_success = granted.on_success;
  if (!waits)
    return finish_commit(made, std::nullopt);

  // The mover keeps the order, so pages that an earlier commit is clearing are done first.
  try {
    movers_.start(mover_pool::clearing);
  } catch (const error& why) {
    return finish_commit(made, why);
  }
  nofail([&] { commits_.emplace(granted.number, std::move(made)); });
  movers_.post(mover_pool::clearing, [&device = device_, to_clear = std::move(to_clear),
                                      number = granted.number](mover& own_mover) {
    device.tell_pager(pages_cleared{number, own_mover.clear(to_clear)});
  });
}

void sparse_table::cleared(const pages_cleared& news) {
  finish_commit(commits_.extract(news.commit).mapped(), news.failure);
}

void sparse_table::decommit(const sparse_block& block, std::span<const interval> parts,
                            std::vector<command_id> after, bool is_dropped) {
  entry& own = entries_.at(&block);
  own.is_dropped = is_dropped;
  open_decommit made{&own};
  for (const interval part : parts)
    nofail([&] { own.committed.remove(part); });
  for (const interval run : pages_of(parts)) {
    for_each_in(own.pages, run, [&](std::size_t index, page& each) {
      if (each.state != page::ready) {
        nofail([&] { made.pages.push_back(index); });
        ++each.decommits;
        update(own, index);
      }
    });
  }
  ++own.operations;
  const std::uint64_t number = device_.next_request_number();
  decommits_.emplace(number, std::move(made));
  if (are_finishing(after))
    return finish_decommit(number);
  when_finishing(std::move(after),
                 [&device = device_, number] { device.tell_pager(decommit_is_due{number}); });
}

void sparse_table::finish_decommit(std::uint64_t number) {
  const open_decommit done = std::move(decommits_.extract(number).mapped());
  for (const std::size_t index : done.pages) {
    --done.of->pages.at(index).decommits;
    update(*done.of, index);
  }
  end_operation(*done.of);
}

bool sparse_table::is_committed(const sparse_block& block, interval part) const {
  return entries_.at(&block).committed.covers(part);
}

void sparse_table::tend_ready_pages() {
  trim_to(keeps_ready_pages(device_) ? most_ready_pages : 0);
  for (const auto& [block, index] : std::exchange(likely_next_, {})) {
    const auto found = entries_.find(block);
    if (found == entries_.end() || found->second.is_dropped ||
        found->second.pages.contains(index) ||
        index >= found->second.addresses.size() / mapper_.page_bytes())
      continue;
    const extent next = memory_of(found->second, index);
    if (!accounts_.has_plenty(next.size()))
      return;
    trim_to(most_ready_pages - 1);
    if (const status mapped = mapper_.map({&next, 1}); !mapped)
      return (void)device_.fail(mapped, "mapping a page ahead");
    add_ready(found->second, index);
  }
}

void sparse_table::describe(std::vector<snapshot::segment>& segments) const {
  for (const auto& [block, own] : entries_) {
    for (const auto& [index, each] : own.pages) {
      constexpr std::array states{block_info::cached, block_info::live, block_info::live};
      const extent memory = memory_of(own, index);
      segments.push_back(
          snapshot::segment::of_pages(memory, "a sparse buffer", states[each.state]));
    }
  }
}

void sparse_table::find_loans() {
  for (const auto& [block, own] : entries_)
    if (!own.is_dropped)
      device_.loans.find_loan(own.addresses);
}

std::vector<interval> sparse_table::pages_of(std::span<const interval> parts) const {
  const std::size_t size = mapper_.page_bytes();
  return nofail([&] {
    interval_set touched;
    for (const interval part : parts)
      touched.add({part.begin / size, (part.end + size - 1) / size});
    std::vector<interval> runs;
    for (interval run = touched.first_in({0, SIZE_MAX}); !run.empty();
         run = touched.first_in({run.end, SIZE_MAX}))
      runs.push_back(run);
    return runs;
  });
}

extent sparse_table::memory_of(const entry& of, std::size_t index) const noexcept {
  std::byte* begin = of.addresses.begin + index * mapper_.page_bytes();
  return {begin, begin + mapper_.page_bytes()};
}

void sparse_table::add_ready(entry& to, std::size_t index) {
  page& added = nofail([&]() -> page& { return to.pages[index]; });
  added.needs_clearing = !device_.where.on_host();
  added.among_ready = nofail([&] { return ready_.emplace(ready_.end(), &to, index); });
}

void sparse_table::finish_commit(open_commit& done, std::optional<error> failure) {
  entry& own = *done.of;
  for (const std::size_t index : failure ? std::vector<std::size_t>{} : done.cleared_pages)
    own.pages.at(index).needs_clearing = false;
  const auto is_uncleared = [&](std::size_t index) { return own.pages.at(index).needs_clearing; };
  if (!failure && std::ranges::any_of(done.pages, is_uncleared))
    failure.emplace(errc::driver_failed, "another commit could not clear a page that this needs");
  if (!failure && own.is_dropped)
    failure.emplace(errc::cancelled, "the sparse buffer was dropped during the commit");

  // The pages are settled before the answer shows, unless a cancellation has come first.
  const auto settle = [&] {
    for (const std::size_t index : std::exchange(done.pages, {})) {
      --own.pages.at(index).commits;
      update(own, index);
    }
  };
  if (failure) {
    settle();
    done.answer->fail(*failure);
  } else {
    *done.on_success = nofail_job([&] {
      for (const interval part : done.order->parts)
        nofail([&] { own.committed.add(part); });
    });
    done.answer->succeed();
    settle();
  }
  end_operation(own);
}

/// Brings a charged page's state into line with what needs it.
void sparse_table::update(entry& of, std::size_t index) {
  page& own = of.pages.at(index);
  assert(own.state != page::ready);
  const std::size_t size = mapper_.page_bytes();
  budget_state* budget = of.block->charged_to.get();
  const bool is_live =
      own.commits != 0 || !of.committed.first_in({index * size, (index + 1) * size}).empty();

  if (is_live != (own.state == page::live)) {
    const std::size_t more_returning = is_live ? 0 - size : size;
    own.state = is_live ? page::live : page::returning;
    returning_bytes_ += more_returning;
    if (budget != nullptr) {
      budget->live_bytes.subtract(more_returning);
      budget->returning_bytes.add(more_returning);
    }
  }
  if (is_live || own.decommits != 0)
    return;
  own.state = page::ready;
  own.among_ready = nofail([&] { return ready_.emplace(ready_.end(), &of, index); });
  returning_bytes_ -= size;
  of.block->committed_bytes.subtract(size);
  accounts_.pages_refunded(budget, size, /*were_returning=*/true);
  accounts_.shrink_grant(std::exchange(own.grant, 0), size);
}

void sparse_table::end_operation(entry& of) {
  if (--of.operations != 0 || !of.is_dropped)
    return;
  while (!of.pages.empty())
    unmap(of, of.pages.begin()->first);
  mapper_.unreserve(of.addresses);
  entries_.erase(of.block.get());
}

void sparse_table::unmap(entry& of, std::size_t index) {
  const auto doomed = of.pages.extract(index);
  assert(doomed.mapped().state == page::ready);
  ready_.erase(doomed.mapped().among_ready);
  mapper_.unmap(memory_of(of, index), /*keeps_frames=*/false);
}

std::size_t sparse_table::trim_to(std::size_t most_pages) {
  std::size_t bytes = 0;
  for (; ready_.size() > most_pages; bytes += mapper_.page_bytes())
    unmap(*ready_.front().first, ready_.front().second);
  return bytes;
}

} // namespace troupe::detail
