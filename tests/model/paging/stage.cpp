#include "tests/model/paging/stage.hpp"

#include "tests/doubles/sim/control.hpp"
#include "tests/model/paging/history.hpp"

#include <algorithm>
#include <thread>

namespace troupe::model::paging {
namespace {

config settings_for(const script& plan) {
  return {.limit = plan.limit_bytes,
          .hold_back_time = plan.hold_back_time,
          .host_limit = plan.host_limit_bytes,
          .shortcut = plan.shortcut,
          .caching = plan.caching,
          .log_sink = [](log_level, std::string_view message) {
            if (!is_stall_warning(message))
              fail("troupe logged: " + std::string{message});
            note_warning(message);
          }};
}

} // namespace

stage::stage(const script& plan, const source_file& file, supervisor& watch)
    : plan(plan), file(file), watch(watch), driver(backend_of(plan.where)), rt(settings_for(plan)),
      dev(rt.device(plan.where)),
      spare_(plan.spare_pages), spare_in_budget_{allowance{plan.spare_pages},
                                                 allowance{plan.spare_budget_pages},
                                                 allowance{plan.spare_budget_pages}} {
  if (plan.adopts) {
    driver.choose(plan.where.index);
    adopted_ = driver.create_stream();
    streams.push_back(dev.adopt_stream(adopted_));
  }
  while (streams.size() < plan.streams)
    streams.push_back(dev.make_stream());

  tenants_[1] = dev.make_budget("first", plan.budget_bytes);
  tenants_[2] = dev.make_budget("second", plan.budget_bytes);
  budgets_ = tenants_;
  if (plan.tenants && !plan.where.on_host())
    leave_marks();
  tenants_[1].set_limit(plan.budget_bytes, plan.guaranteed_bytes);
  if (plan.reserves)
    budgets_[2] = tenants_[2].reserve(plan.budget_bytes).get();
  if (plan.ballast_bytes != 0) {
    ballast_ = streams[0].allocate_sparse(plan.ballast_bytes);
    ballast_.commit({range{}}).get();
  }
}

// From here on, any page that the driver gives may hold another tenant's bytes.
void stage::leave_marks() const {
  for (std::size_t owner = 1; owner < owner_count; ++owner) {
    sparse_buffer page = streams.back().allocate_sparse(plan.page_bytes, tenants_.at(owner));
    page.commit({range{}}).get();
    streams.back().fill(page, byte_of(owner, 0)).sync().get();
  }
  dev.drain().get();
  dev.trim().get();
}

ticket stage::take_spare(std::size_t owner, std::size_t charged_pages,
                         std::size_t device_pages) const {
  ticket in_budget = spare_in_budget_.at(owner).take(charged_pages);
  return in_budget ? spare_.take(device_pages, std::move(in_budget)) : nullptr;
}

void stage::lower_limit(std::size_t owner, std::size_t bytes) const {
  const std::size_t usual = owner == 0 ? plan.limit_bytes : plan.budget_bytes;
  const std::size_t share = owner == 1 ? plan.guaranteed_bytes : 0;
  const auto set_limit = [dev = dev, tenant = tenants_.at(owner), share](std::size_t limit) {
    try {
      tenant ? tenant.set_limit(limit, std::min(share, limit)) : dev.set_limit(limit);
    } catch (const error& why) {
      // What is set aside may not fit in a lower limit of the device.
      if (why.code() != errc::would_block && why.code() != errc::out_of_memory &&
          why.code() != errc::shut_down)
        throw;
    }
  };
  set_limit(std::min(usual, bytes + (owner == 0 ? plan.ballast_bytes : 0)));
  watch.add_hold([set_limit, usual] { set_limit(usual); });
}

void stage::check_limits() const {
  const device_stats now = dev.stats();
  const std::size_t taken = plan.where.on_host() ? 0 : sim::in_use(plan.where.index).device_bytes;
  if (std::max({now.peak_reserved_bytes, now.paging.mapped_bytes, taken}) > plan.limit_bytes)
    fail("the device has passed its limit");
  if (now.paging.host_bytes > plan.host_limit_bytes)
    fail("the saved copies have passed the host's limit");
  for (std::size_t owner = 1; owner < owner_count; ++owner)
    for (const budget& each : {tenants_.at(owner), budgets_.at(owner)})
      if (each && each.stats().peak_used_bytes > plan.budget_bytes)
        fail("the budget \"" + each.name() + "\" has passed its limit");
  if (now.paging.host_bytes != 0)
    saved_to_host_ = true;
  if (now.paging.spilled_bytes != 0)
    saved_to_disk_ = true;
}

std::string stage::leftovers() const {
  std::string found;
  const auto note = [&](const char* what, std::size_t count) {
    if (count != 0)
      found += std::string{' '} + what + '=' + std::to_string(count);
  };
  const device_stats now = dev.stats();
  note("reserved_bytes", now.reserved_bytes);
  note("live_bytes", now.live_bytes);
  note("pending_bytes", now.pending_bytes);
  note("promised_bytes", now.promised_bytes);
  note("waiters", now.waiters);
  note("pinned.reserved_bytes", now.pinned.reserved_bytes);
  note("paging.bytes", now.paging.bytes);
  note("paging.resident_bytes", now.paging.resident_bytes);
  note("paging.mapped_bytes", now.paging.mapped_bytes);
  note("paging.host_bytes", now.paging.host_bytes);
  note("paging.spilled_bytes", now.paging.spilled_bytes);
  for (std::size_t owner = 1; owner < owner_count; ++owner) {
    note("budget's used_bytes", tenants_.at(owner).stats().used_bytes);
    note("budget's waiters", tenants_.at(owner).stats().waiters);
  }
  return found;
}

// No future says when a region or a reservation has ended, so this has to ask again.
void stage::expect_empty() {
  ballast_ = {};
  budgets_ = {};
  tenants_[1].set_limit(plan.budget_bytes, 0);
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds{10};
  do {
    dev.sync().get();
    dev.drain().get();
    dev.trim().get();
    if (leftovers().empty())
      return;
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < give_up);
  fail("with every handle gone, there is still" + leftovers());
}

void stage::shut_down() {
  rt.shutdown();
  if (adopted_ != nullptr) {
    driver.choose(plan.where.index);
    driver.destroy_stream(adopted_);
  }
}

} // namespace troupe::model::paging
