// Regions and commits beside budgets, reservations and guaranteed shares.

#include "tests/paging/paging.hpp"

#include <cstring>

namespace troupe::testing {
namespace {

TEST_P(paging, a_budget_is_charged_for_what_is_resident_and_evicts_its_own) {
  start(8);
  const budget tenant = dev.make_budget("tenant", 2 * unit);
  const model others = changed("others", 9, {.priority = -1});
  std::vector<model> own;
  own.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed)
    own.push_back(on_file("own", seed, {.budget = &tenant}));
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
  for (unsigned seed = 0; seed < 4; ++seed)
    EXPECT_TRUE(has_pattern(own[seed].data, seed));
  EXPECT_EQ(tenant.stats().used_bytes, 2 * unit);
  EXPECT_EQ(tenant.stats().peak_used_bytes, 2 * unit);
  EXPECT_TRUE(others.resident());

  own[3].all.evict().get();
  EXPECT_EQ(tenant.stats().used_bytes, unit);
  own.clear();
  settle();
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(paging, what_could_never_fit_its_budget_fails_at_once_and_evicts_nothing) {
  start(8);
  const budget tenant = dev.make_budget("tenant", unit);
  const model small = changed("small", 1, {.budget = &tenant});
  const region large = dev.make_region("large", {.budget = &tenant});
  const buffer weights = large.allocate(unit + 1);
  const sparse_buffer cache = s1.allocate_sparse(4 * unit, tenant);
  EXPECT_ERROR(contents(s1, weights), over_budget, "tenant");
  EXPECT_ERROR(large.restore().get(), over_budget, "tenant");
  EXPECT_ERROR(cache.commit({{0, unit + 1}}).get(), over_budget, "tenant");
  EXPECT_TRUE(small.resident());
  const residency held = small.all.hold().get();
  EXPECT_ERROR(small.all.allocate(unit), over_budget, "tenant");
}

TEST_P(paging, a_budget_is_named_where_the_region_or_the_sparse_buffer_is_made) {
  start(2);
  const budget tenant = dev.make_budget("tenant", unit);
  const region all = dev.make_region("model");
  EXPECT_ERROR(all.restore({.budget = &tenant}), invalid_argument, "budget");
  EXPECT_ERROR(all.hold({.budget = &tenant}), invalid_argument, "budget");
  EXPECT_ERROR(s1.allocate_sparse(unit).commit({{0, 1}}, {.budget = &tenant}), invalid_argument,
               "budget");

  const runtime other;
  const budget foreign = other.device("cpu").make_budget("foreign", unit);
  EXPECT_ERROR(dev.make_region("model", {.budget = &foreign}), invalid_argument, "");
  EXPECT_ERROR(s1.allocate_sparse(unit, foreign), invalid_argument, "");
}

TEST_P(paging, one_command_charges_each_region_to_its_own_budget) {
  start(4);
  const budget first = dev.make_budget("first", unit);
  const budget second = dev.make_budget("second", unit);
  const model a = on_file("a", 1, {.budget = &first});
  const model b = on_file("b", 2, {.budget = &second});
  buffer in_the_way = s1.allocate(unit, second);
  const mark parked = touch(s2, read(a.data), read(b.data));
  flush();
  EXPECT_FALSE(parked.finished());
  EXPECT_TRUE(has_pattern(on_file("stranger", 3).data, 3));
  in_the_way = {};
  parked.sync().get();
  EXPECT_EQ(first.stats().used_bytes, unit);
  EXPECT_EQ(second.stats().used_bytes, unit);
}

TEST_P(paging, a_tenants_requests_of_every_kind_evict_its_regions) {
  start(8);
  const budget tenant = dev.make_budget("tenant", unit);
  const model weights = changed("model", 1, {.budget = &tenant});
  const auto expect_evicted = [&] {
    EXPECT_FALSE(weights.resident());
    EXPECT_TRUE(has_pattern(weights.data, 1));
  };
  s2.async_allocate(unit, {.budget = &tenant}).get();
  expect_evicted();
  tenant.reserve(unit).get();
  expect_evicted();
  s2.allocate_sparse(unit, tenant).commit({{0, unit}}).get();
  expect_evicted();
  (void)s2.allocate(unit, tenant);
  expect_evicted();
  EXPECT_EQ(tenant.stats().peak_used_bytes, unit);
}

TEST_P(paging, a_reservation_evicts_to_begin_and_to_grow_and_no_region_takes_it) {
  start(2);
  const budget tenant = dev.make_budget("tenant", 2 * unit);
  const model first = changed("first", 1);
  const model second = changed("second", 2);
  const budget reserved = tenant.reserve(unit).get();
  reserved.resize(2 * unit).get();
  const mark parked = touch(s2, read(first.data));
  flush();
  EXPECT_FALSE(parked.finished());
  EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
  reserved.resize(unit).get();
  parked.sync().get();
  EXPECT_TRUE(has_pattern(second.data, 2));
}

TEST_P(paging, regions_and_commits_spend_a_reservation_on_a_full_device) {
  start(3);
  const budget tenant = dev.make_budget("tenant", 2 * unit);
  const budget reserved = tenant.reserve(2 * unit).get();
  const buffer rest = s1.allocate(unit);
  const future<buffer> ahead = s2.async_allocate(unit);

  const model first = changed("first", 1, {.budget = &reserved});
  const sparse_buffer cache = s1.allocate_sparse(8 * unit, reserved);
  cache.commit({{0, unit}}).get();
  EXPECT_EQ(reserved.stats().used_bytes, 2 * unit);
  EXPECT_TRUE(has_pattern(on_file("second", 2, {.budget = &reserved}).data, 2));
  cache.decommit({{0, unit}});
  first.all.evict().get();
  flush();
  EXPECT_FALSE(ahead.ready()) << "what a reservation has given back is still its own";
  cache.commit({{2 * unit, 2 * unit}}).get();
  EXPECT_EQ(tenant.stats().peak_used_bytes, 2 * unit);
}

TEST_P(paging, a_guaranteed_share_is_kept_for_its_regions_and_commits) {
  start(3);
  const budget tenant = dev.make_budget("tenant", 3 * unit, {.guaranteed = 2 * unit});
  const model first = changed("first", 1);
  const model second = changed("second", 2);
  EXPECT_FALSE(first.resident());
  const residency held = second.all.hold().get();
  const future<void> ahead = first.all.restore();

  const model own = changed("own", 3, {.priority = -1, .budget = &tenant});
  const sparse_buffer cache = s1.allocate_sparse(unit, tenant);
  cache.commit({{0, unit}}).get();
  flush();
  EXPECT_TRUE(own.resident());
  EXPECT_FALSE(ahead.ready());
}

TEST_P(paging, no_tenant_sees_anothers_bytes_in_pages_that_change_hands) {
  start(1);
  const budget first = dev.make_budget("first", unit);
  const budget second = dev.make_budget("second", unit);
  const region secret = dev.make_region("secret", {.budget = &first});
  buffer data = secret.allocate(unit);
  const auto expect_no_secret_in = [&](const std::function<bytes()>& look) {
    s1.fill(data, 0x5e).sync().get();
    const bytes seen = look();
    EXPECT_EQ(std::memchr(seen.data(), 0x5e, seen.size()), nullptr);
  };
  expect_no_secret_in(
      [&] { return contents(s2, s2.async_allocate(unit, {.budget = &second}).get()); });
  expect_no_secret_in([&] {
    const sparse_buffer cache = s2.allocate_sparse(unit, second);
    cache.commit({{0, unit}}).get();
    return contents(s2, cache);
  });
  expect_no_secret_in([&] {
    buffer unwritten = dev.make_region("spy", {.budget = &second}).allocate(unit);
    touch(s2, overwrite(unwritten));
    return contents(s2, unwritten);
  });
}

TEST_P(paging, a_tasks_budget_pays_for_the_sparse_buffers_that_it_makes) {
  start(2);
  const budget tenant = dev.make_budget("tenant", unit);
  sparse_buffer cache;
  s1.run({.budget = &tenant}, [&](task&) { cache = s1.allocate_sparse(4 * unit); });
  cache.commit({{0, 1}}).get();
  EXPECT_EQ(tenant.stats().used_bytes, page());
}

} // namespace
} // namespace troupe::testing
