#include "tests/model/scene.hpp"

#include "tests/doubles/sim/control.hpp"

#include <chrono>
#include <thread>

namespace troupe::model {
namespace {

/// Touching more of a host buffer would cost more than the rest of the program.
constexpr std::size_t most_host_body = 16 * kib;

config settings_for(const program& plan) {
  config settings{.limit = plan.limit_bytes,
                  .pinned_limit = plan.limit_bytes,
                  .release_threshold = plan.release_threshold,
                  .hold_back_time = plan.hold_back_time,
                  .shortcut = plan.shortcut,
                  .virtual_memory = plan.virtual_memory,
                  .caching = plan.caching};
  for (const place where : plan.devices)
    backend_of(where).install(plan.seed, settings);
  if (plan.short_queue) {
    settings.max_backlog = 6;
    settings.max_staging = 2 * kib;
  }
  const bool forgets = std::ranges::count(plan.threads[0], operation::forget, &step::what) != 0;
  settings.log_sink = [forgets](log_level, std::string_view message) {
    if (is_stall_warning(message))
      return;
    if (message.find("a planted failure (no mark or reader is left") == std::string_view::npos ||
        !forgets)
      fail("troupe logged: " + std::string{message});
  };
  return settings;
}

} // namespace

scene::scene(const program& plan, supervisor& watch)
    : plan(plan), watch(watch), rt(settings_for(plan)), shared_slots(plan.slots.size()),
      shelf_(plan.slots.size()) {
  for (const place where : plan.devices) {
    const device& opened = devices.emplace_back(rt.device(where));
    budgets.push_back({{{opened.make_budget("small", small_budget_bytes), small_mark},
                        {opened.make_budget("large", large_budget_bytes), large_mark}}});
    pools.push_back(backend_of(where).has_graphs() ? opened.make_graph_pool() : graph_pool{});
  }
  for (const stream_plan& wanted : plan.streams)
    streams.emplace_back(open(wanted)).shared = plan.threads.size() > 1;

  for (std::size_t index = 0; index < plan.slots.size(); ++index) {
    if (!plan.slots[index].shared)
      continue;
    const auto first =
        std::ranges::find(plan.streams, plan.slots[index].device, &stream_plan::device);
    const stream& on = streams[static_cast<std::size_t>(first - plan.streams.begin())].handle;
    const auto value = static_cast<std::uint8_t>(index + 1);
    slot& made = shared_slots[index] = track(on.allocate(4 * kib), 4 * kib, nullptr);
    on.fill(*made.real, value);
    made.model->bytes.fill(0, made.model->size, value);
  }
}

open_stream scene::open(const stream_plan& wanted) {
  open_stream opened{.handle = {}, .where = plan.devices[wanted.device]};
  void* native = nullptr;
  if (wanted.adopted) {
    backend_of(opened.where).choose(opened.where.index);
    native = backend_of(opened.where).create_stream();
    opened.handle = devices[wanted.device].adopt_stream(native);
  } else {
    opened.handle = devices[wanted.device].make_stream();
  }
  watch_closing(opened, native);
  return opened;
}

void scene::rebind(open_stream& moved) {
  backend_of(moved.where).choose(moved.where.index);
  void* native = backend_of(moved.where).create_stream();
  moved.handle.rebind(native);
  moved.shared = false;
  watch_closing(moved, native);
}

void scene::watch_closing(open_stream& opened, void* adopted) {
  future<void> closed = stream{opened.handle}.close();
  const std::lock_guard held{mutex_};
  opened.id = ++last_stream_id_;
  closing_.push_back({std::move(closed), opened.where, adopted});
}

void scene::collect_closed_streams(bool all) {
  const std::lock_guard held{mutex_};
  closing_.remove_if([all](closing_stream& each) {
    if (!all && !each.closed.ready())
      return false;
    each.closed.get();
    if (each.adopted != nullptr) {
      backend_of(each.where).choose(each.where.index);
      backend_of(each.where).destroy_stream(each.adopted);
    }
    return true;
  });
}

slot scene::track(buffer made, std::size_t bytes, const tenant* charged) const {
  if (made.size() != bytes || reinterpret_cast<std::uintptr_t>(made.data()) % 256 != 0)
    throw std::logic_error{"a new buffer has the wrong size or alignment"};
  check_limits();
  const auto past = charged != nullptr ? charged->past : nullptr;
  if (past && (past->held_bytes += bytes) > charged->most_bytes())
    throw std::logic_error{"the live buffers of a budget add up to more than its limit"};

  const bool on_host = made.place().on_host();
  const std::size_t body = std::min(bytes - tail_bytes, on_host ? most_host_body : bytes);
  const auto drop = [past, bytes](const buffer* dropped) {
    if (past)
      past->held_bytes -= bytes;
    delete dropped;
  };
  return {{new buffer{std::move(made)}, drop},
          std::make_shared<shadow>(shadow{.size = bytes, .body = body, .on_host = on_host})};
}

void scene::swap(std::size_t index, slot& with) {
  const std::lock_guard held{mutex_};
  std::swap(shelf_[index], with);
}

void scene::check_refusal(const error& why, bool charged) const {
  const bool allowed = (why.code() == errc::out_of_memory && plan.tight) ||
                       (why.code() == errc::over_budget && charged) ||
                       (why.code() == errc::would_block && (plan.tight || charged));
  if (!allowed)
    fail(std::string{"memory was refused for no good reason: "} + why.what());
}

void scene::release_handles() {
  shelf_.clear();
  shared_slots.clear();
  pools.clear();
  streams.clear();
  for (const auto& [small, large] : budgets)
    if (const budget_stats now = large.handle.stats(); now.guaranteed_bytes != 0 && !plan.abrupt)
      large.handle.set_limit(now.limit_bytes, 0);
}

void scene::check_limits() const {
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const place where = plan.devices[index];
    const device_stats now = devices[index].stats();
    const sim::usage taken = where.on_host() ? sim::usage{} : sim::in_use(where.index);
    if (std::max({now.peak_reserved_bytes, now.pinned.peak_reserved_bytes, taken.device_bytes,
                  taken.pinned_bytes}) > plan.limit_bytes)
      fail(to_string(where) + " has passed its limit");
    for (const tenant& each : budgets[index])
      if (each.handle.stats().peak_used_bytes > each.most_bytes())
        fail("a budget on " + to_string(where) + " has passed its limit");
  }
}

std::string scene::leftovers() const {
  std::string found;
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const auto note = [&](const char* what, std::size_t count) {
      if (count != 0)
        found += ' ' + to_string(plan.devices[index]) + ' ' + what + '=' + std::to_string(count);
    };
    const device_stats both = devices[index].stats();
    for (const memory_stats& now : {memory_stats{both}, both.pinned}) {
      note("reserved_bytes", now.reserved_bytes);
      note("live_bytes", now.live_bytes);
      note("pending_bytes", now.pending_bytes);
      note("pending_blocks", now.pending_blocks);
      note("graph_bytes", now.graph_bytes);
      note("promised_bytes", now.promised_bytes);
      note("guaranteed_bytes", now.guaranteed_bytes);
      note("waiters", now.waiters);
    }
    for (const tenant& each : budgets[index]) {
      note("budget's used_bytes", each.handle.stats().used_bytes);
      note("budget's waiters", each.handle.stats().waiters);
    }
  }
  return found;
}

// No future says when a pool or a reservation has ended, so this has to ask again.
void scene::expect_empty() const {
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds{10};
  do {
    for (const device& each : devices)
      each.sync().get();
    for (const device& each : devices) {
      each.drain().get();
      each.trim().get();
    }
    if (leftovers().empty())
      return;
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < give_up);
  fail("with every handle gone, there is still" + leftovers());
}

} // namespace troupe::model
