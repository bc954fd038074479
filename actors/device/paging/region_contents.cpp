// The contents of regions' buffers: what a demand lacks, loads, saves and evictions.

#include "actors/device/paging/region_table.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

/// A mover reports after about so much, so that a command need not wait for all of a restore.
constexpr std::size_t batch_bytes = std::size_t{64} << 20;

template <class Fn>
void for_each_buffer_of(const region_block& declared, Fn visit) {
  if (!declared.is_whole())
    return visit(*declared.paged);
  for (auto& [number, group] : declared.region().paged->groups)
    for (paged_buffer& each : group.buffers)
      visit(each);
}

bool has_bytes_to_read(const paged_buffer& buffer) noexcept {
  return buffer.state != paged_buffer::clearing &&
         (!buffer.saved.empty() || buffer.source.file != nullptr);
}

bool is_changed_with_all(const paged_buffer& buffer) noexcept {
  const region_state& region = buffer.block->region();
  return region.whole->has_changed.is_set() &&
         (buffer.is_pointer || buffer.block->added_in <= region.changed_in.get());
}

bool is_changed(const paged_buffer& buffer) noexcept {
  return buffer.state == paged_buffer::resident && buffer.bytes() != 0 &&
         (buffer.block->has_changed.is_set() || is_changed_with_all(buffer));
}

/// "a buffer of 4 MiB in the region "llama"".
std::string title_of(const paged_buffer& buffer) {
  return fmt::format("a buffer of {} in {}", format_bytes(buffer.bytes()),
                     buffer.group->region.title());
}

/// Gathers transfers, and hands them to `send` in batches.
template <class Send>
class batcher {
public:
  explicit batcher(Send send) noexcept : send_(std::move(send)) {}
  batcher(const batcher&) = delete;
  batcher& operator=(const batcher&) = delete;
  ~batcher() { flush(); }

  void add(transfer next) noexcept {
    bytes_ += next.memory.size();
    nofail([&] { batch_.reserve(std::bit_ceil(batch_.size() + 1)); });
    batch_.push_back(std::move(next));
    if (bytes_ >= batch_bytes)
      flush();
  }

private:
  void flush() noexcept {
    if (!batch_.empty())
      send_(std::exchange(batch_, {}));
    bytes_ = 0;
  }

  Send send_;
  std::vector<transfer> batch_;
  std::size_t bytes_ = 0;
};

/// Adds what one of the demand's buffers lacks. Returns whether it needs its pages.
bool add_needs(page_needs& needs, paged_buffer& buffer, page_demand::kind_type kind,
               bool is_prefetch) {
  const bool is_left_out = (kind == page_demand::restore && buffer.was_discarded) ||
                           (is_prefetch && !(has_finished(buffer.overwritten_by) &&
                                             has_finished(buffer.group->region.overwritten_by)));
  if (is_left_out)
    return false;
  needs.is_arriving = needs.is_arriving || buffer.is_arriving();
  const bool needs_contents = !buffer.is_overwritten && kind != page_demand::capture;
  if (needs_contents && buffer.lost) {
    needs.lost = &buffer;
  } else if (needs_contents && !buffer.is_arriving() && buffer.state != paged_buffer::resident) {
    needs.to_load.push_back(&buffer);
  } else if (const budget_state* tenant = buffer.group->region.budget();
             buffer.is_overwritten && buffer.state == paged_buffer::absent && tenant != nullptr &&
             tenant->clears) {
    needs.to_clear.push_back(&buffer);
  } else {
    return true;
  }
  needs.failed_load = buffer.failed_load ? &buffer : needs.failed_load;
  return true;
}

} // namespace

page_needs region_table::needs_of(const page_demand& demand, bool is_prefetch) {
  page_needs needs;
  const std::uint64_t listing = ++listings_;
  for (const page_use& use : demand.uses())
    for_each_buffer_of(*use.block, [&](paged_buffer& each) {
      const bool is_meant = each.block->is_meant_by(use);
      const bool is_live = each.block->dropped_in.get() == UINT64_MAX;
      if (!is_meant && (!each.is_pointer || !is_live || each.lost))
        return;
      if (std::exchange(each.listed_in, listing) != listing) {
        needs.buffers.push_back(&each);
        each.is_overwritten = true;
        each.is_changed = false;
      }
      each.is_overwritten = each.is_overwritten && is_meant && use.mode == access_mode::overwrite;
      each.is_changed = each.is_changed || use.mode != access_mode::read;
      const bool reads =
          is_meant && (use.mode == access_mode::read || use.mode == access_mode::write);
      if (each.failed_write && reads && demand.kind == page_demand::work)
        needs.failed_write = &each;
    });

  for (paged_buffer* each : needs.buffers) {
    page_group& group = *each->group;
    if (!add_needs(needs, *each, demand.kind, is_prefetch) ||
        std::exchange(group.listed_in, listing) == listing)
      continue;
    needs.groups.push_back(&group);
    needs.is_being_saved = needs.is_being_saved || group.saves != 0;
    if (!group.is_mapped)
      needs.unmapped.push_back(&group);
  }
  return needs;
}

bool region_table::is_arriving(const page_demand& demand) noexcept {
  return std::ranges::any_of(demand.uses(), [](const page_use& use) {
    return use.block->is_whole() ? use.block->region().paged->arriving != 0
                                 : use.block->paged->is_arriving();
  });
}

void region_table::start_movers(const page_needs& needs) {
  for (const paged_buffer* each : needs.to_load)
    movers_.start(has_bytes_to_read(*each) ? mover_pool::loading : mover_pool::clearing);
  if (!needs.to_clear.empty())
    movers_.start(mover_pool::clearing);
}

void region_table::start_loads(const page_needs& needs) noexcept {
  const auto sender = [this](mover_pool::lane lane) {
    return [this, lane](std::vector<transfer> batch) {
      movers_.post(lane, [&device = device_, batch = std::move(batch)](mover& own) mutable {
        own.restore(batch);
        device.tell_pager(detail::restored{std::move(batch)});
      });
    };
  };
  batcher reads{sender(mover_pool::loading)};
  batcher clears{sender(mover_pool::clearing)};
  const auto start = [&](paged_buffer& each, paged_buffer::state_type state) {
    assert(each.group->is_mapped && each.group->saves == 0);
    each.group->pins.pin();
    each.failed_load.reset();
    set_state(each, state);
    ++transfers_;
    if (has_bytes_to_read(each))
      reads.add(nofail([&] {
        return transfer{each.block, each.block->memory, each.source, each.saved};
      }));
    else
      clears.add({each.block, each.block->memory});
  };
  for (paged_buffer* each : needs.to_load)
    start(*each, paged_buffer::loading);
  for (paged_buffer* each : needs.to_clear)
    start(*each, paged_buffer::clearing);
}

void region_table::restored(std::vector<transfer>& transfers) {
  transfers_ -= transfers.size();
  for (const transfer& done : transfers) {
    paged_buffer& buffer = *done.block->paged;
    (void)buffer.group->pins.unpin();
    if (done.failure) {
      set_state(buffer, paged_buffer::absent);
      const auto code = static_cast<errc>(done.failure->code().value());
      (code == errc::contents_lost ? buffer.lost : buffer.failed_load)
          .emplace(code,
                   fmt::format("cannot bring in {}: {}", title_of(buffer), done.failure->what()));
      continue;
    }
    if (has_bytes_to_read(buffer)) {
      count(buffer.group->region, &region_figures::loaded_bytes, buffer.bytes());
      device_.runtime.record(event::paged{&device_, buffer.bytes(), /*in=*/true},
                             buffer.block->region().name);
    }
    buffer.block->has_changed.clear();
    set_state(buffer, buffer.state == paged_buffer::loading ? paged_buffer::resident
                                                            : paged_buffer::cleared);
  }
}

void region_table::note_granted(const page_needs& needs) noexcept {
  for (paged_buffer* each : needs.buffers) {
    if (each->is_changed) {
      each->block->has_changed.set();
      forget_contents(*each);
    }
    if (each->is_overwritten) {
      each->lost.reset();
      each->was_discarded = false;
      each->failed_write.reset();
      set_state(*each, paged_buffer::resident);
    }
  }
}

// The first cause travels unchanged down a chain of readers.
void region_table::note_failure(const write_failed& news) {
  const error why =
      news.why.code() == errc::dependency_failed
          ? news.why
          : error{errc::dependency_failed,
                  std::string{"an input was not written: "} + news.why.what(), news.why};
  for (const page_use& written : news.uses) {
    for_each_buffer_of(*written.block, [&](paged_buffer& each) {
      if (!each.block->is_meant_by(written))
        return;
      each.failed_write = why;
      each.failed_writer = news.result;
      update_readiness(each);
    });
    written.block->region().unseen_failures.subtract(1);
  }
}

bool region_table::try_lock(std::span<page_group* const> groups) noexcept {
  for (page_group* each : groups) {
    region_state& region = *each->region.state;
    if (each->saves != 0 || !region.pins.try_lock() || !each->pins.try_lock())
      return false;
    if (!region.whole->has_changed.is_set())
      continue;
    for_each_buffer_of(*region.whole, [](paged_buffer& buffer) {
      if (buffer.state == paged_buffer::resident && is_changed_with_all(buffer))
        buffer.block->has_changed.set();
    });
    region.whole->has_changed.clear();
  }
  return true;
}

void region_table::unlock(std::span<page_group* const> groups) noexcept {
  for (page_group* each : groups) {
    each->pins.unlock();
    each->region.state->pins.unlock();
  }
}

bool region_table::needs_saving(const page_group& group) noexcept {
  return group.region.state->on_eviction == eviction::save &&
         std::ranges::any_of(group.buffers, is_changed);
}

void region_table::start_saves(std::span<page_group* const> groups, std::uint64_t claimant) {
  movers_.start(mover_pool::saving);
  batcher saves{[&](std::vector<transfer> batch) {
    movers_.post(mover_pool::saving,
                 [&device = device_, batch = std::move(batch), claimant](mover& own) mutable {
                   own.save(batch);
                   device.tell_pager(detail::saved{std::move(batch), claimant});
                 });
  }};
  for (page_group* group : groups) {
    for (paged_buffer& each : group->buffers) {
      each.is_saving = is_changed(each);
      if (!each.is_saving)
        continue;
      forget_contents(each);
      ++group->saves;
      ++group->region.saves;
      ++transfers_;
      saves.add({each.block, each.block->memory});
    }
    for (paged_buffer& each : group->buffers)
      update_readiness(each);
  }
}

std::size_t region_table::evict(page_group& group, bool keeps_frames) {
  assert(group.is_mapped && group.saves == 0 && !group.pins.is_pinned() && !needs_saving(group));
  std::size_t bytes = 0;
  for (paged_buffer& each : group.buffers) {
    if (is_changed(each)) {
      each.lost.emplace(errc::contents_lost,
                        fmt::format("{} was discarded to make room, and must be overwritten whole",
                                    title_of(each)));
      each.was_discarded = true;
      forget_contents(each);
    }
    bytes += each.state == paged_buffer::resident ? each.bytes() : 0;
    each.block->has_changed.clear();
    set_state(each, paged_buffer::absent);
  }
  count(group.region, &region_figures::evicted_bytes, bytes);
  unmap(group, keeps_frames);
  return bytes;
}

std::optional<error> region_table::saved(std::vector<transfer>& transfers) {
  transfers_ -= transfers.size();
  const transfer* failed = nullptr;
  for (transfer& done : transfers) {
    paged_buffer& buffer = *done.block->paged;
    page_group& group = *buffer.group;
    buffer.is_saving = false;
    if (done.failure) {
      failed = failed != nullptr ? failed : &done;
    } else {
      buffer.saved = std::move(done.saved);
      buffer.block->has_changed.clear();
      count(group.region, &region_figures::saved_bytes, buffer.bytes());
      device_.runtime.record(event::paged{&device_, buffer.bytes(), /*in=*/false},
                             group.region.state->name);
    }
    --group.region.saves;
    if (--group.saves == 0)
      for (paged_buffer& each : group.buffers)
        update_readiness(each);
  }
  if (failed == nullptr)
    return std::nullopt;
  return error{
      static_cast<errc>(failed->failure->code().value()),
      fmt::format("cannot save {}: {}", title_of(*failed->block->paged), failed->failure->what())};
}

void region_table::free_pinned_copies() noexcept {
  for (const auto& [state, region] : regions_)
    for_each_buffer_of(*state->whole, [this](paged_buffer& each) {
      if (!each.saved.pinned.empty())
        forget_contents(each);
    });
}

void region_table::set_state(paged_buffer& buffer, paged_buffer::state_type state) noexcept {
  paged_region& region = buffer.group->region;
  const auto resident_bytes = [&] {
    return buffer.state == paged_buffer::resident ? buffer.bytes() : 0;
  };
  const std::size_t before = resident_bytes();
  region.arriving -= buffer.is_arriving() ? 1U : 0U;
  buffer.state = state;
  region.arriving += buffer.is_arriving() ? 1U : 0U;
  count(region, &region_figures::resident_bytes, resident_bytes(), before);
  update_readiness(buffer);
}

void region_table::update_readiness(paged_buffer& buffer) noexcept {
  const bool is_ready =
      buffer.state == paged_buffer::resident && !buffer.failed_write && buffer.group->saves == 0;
  if (is_ready == buffer.block->is_ready.is_set())
    return;
  paged_region& region = buffer.group->region;
  if (is_ready) {
    buffer.block->is_ready.set();
    if (--region.unready == 0)
      region.state->whole->is_ready.set();
  } else {
    buffer.block->is_ready.clear();
    ++region.unready;
    region.state->whole->is_ready.clear();
  }
}

/// For contents that are stale, or of no more use. @pre They are not being read.
void region_table::forget_contents(paged_buffer& buffer) noexcept {
  buffer.source = {};
  if (!buffer.saved.empty())
    movers_.post(mover_pool::saving,
                 [stale = std::exchange(buffer.saved, {})](mover& own) { own.discard(stale); });
}

} // namespace troupe::detail
