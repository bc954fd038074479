// One budget never sees what another wrote.

#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

constexpr std::uint8_t secret = 0x5E;
using ::testing::Contains;
using ::testing::Not;

/// Leaves the secret in the cache, and gives its address.
const void* leave_secret(const stream& on, const budget& tenant, std::size_t size = 4 * kib) {
  buffer written = on.allocate(size, tenant);
  on.fill(written, secret).sync().get();
  return written.data();
}

using scratch_source = std::function<void*(task&)>;

/// What a task of `tenant` finds in its scratch memory, before it leaves its `own` value there.
bytes visit_scratch(const stream& on, const budget& tenant, const scratch_source& take,
                    std::uint8_t own) {
  buffer seen = on.allocate(kib);
  const auto body = [&](task& t, view<std::byte> out) {
    void* scratch = take(t);
    launch_copy(t, out.data(), scratch, kib);
    launch_fill(t, scratch, own, kib);
  };
  on.submit({.budget = &tenant}, body, overwrite(seen));
  bytes found = contents(on, seen);
  on.device().sync().get();
  on.device().drain().get();
  return found;
}

TEST_P(conformance, a_buffer_is_cleared_when_its_memory_passes_to_another_tenant) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  const std::array<std::function<buffer()>, 4> ways{
      [&] { return s1.allocate(4 * kib, b); }, [&] { return s1.try_allocate(4 * kib, b).value(); },
      [&] { return s1.async_allocate(4 * kib, {.budget = &b}).get(); },
      [&] {
        return std::move(s1.async_allocate({4 * kib, kib}, {.budget = &b}).get()[0]);
      }};
  for (const auto& allocate : ways) {
    const void* address = leave_secret(s1, a);
    (void)s1.allocate(4 * kib); // Passing through memory with no budget does not launder it.
    const buffer next = allocate();
    ASSERT_EQ(next.data(), address);
    EXPECT_EQ(contents(s2, next), bytes(4 * kib, 0));
  }
}

TEST_P(conformance, memory_is_cleared_when_it_is_set_aside_for_another_tenant) {
  for (const bool as_share : {false, true}) {
    start({.limit = unit});
    const budget a = dev.make_budget("a", unit);
    const budget b = dev.make_budget("b", unit);
    for (const budget& next : {a, b, a}) {
      next.set_limit(unit, as_share ? unit : 0);
      buffer own = s1.allocate(unit, as_share ? next : next.reserve(unit).get());
      EXPECT_THAT(s2.download(read<std::uint8_t>(own, {.count = kib})).get(),
                  Not(Contains(secret)));
      s1.fill(write(own, {.count = kib}), secret);
      own = {};
      settle();
      next.set_limit(unit, 0);
    }
  }
}

TEST_P(conformance, the_clearing_comes_after_the_last_tenants_queued_work) {
  start({.limit = unit});
  const budget a = dev.make_budget("a", unit);
  const budget b = dev.make_budget("b", unit);
  buffer first = s1.allocate(unit, a);
  const hold held{s1};
  s1.fill(first, secret);
  future<bytes> own = s1.download(read<std::uint8_t>(first, {.count = kib}));
  first = {};
  future<buffer> next = s2.async_allocate(unit, {.budget = &b});
  held.release();
  EXPECT_EQ(own.get(), bytes(kib, secret));
  EXPECT_THAT(contents(s1, next.get()), Not(Contains(secret)));
}

TEST_P(conformance, memory_is_cleared_only_where_the_tenant_changes) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  {
    buffer own = s1.allocate(4 * kib, a);
    buffer neighbour = s1.allocate(4 * kib, b);
    s1.fill(own, secret);
    s1.fill(neighbour, 1).sync().get();
  }
  EXPECT_EQ(contents(s1, s1.allocate(4 * kib, a)), bytes(4 * kib, secret));
  settle();
  EXPECT_EQ(contents(s1, s1.allocate(4 * kib)), bytes(4 * kib, secret));
  settle();

  bytes expected(8 * kib, 0);
  std::fill_n(expected.begin(), 4 * kib, secret);
  const buffer both = s1.allocate(8 * kib, a);
  EXPECT_EQ(contents(s1, both), expected);
}

TEST_P(conformance, a_reservation_is_the_same_tenant_as_its_budget) {
  start({.limit = unit});
  const budget a = dev.make_budget("a", unit);
  {
    buffer own = s1.allocate(unit, a);
    s1.fill(own, secret);
  }
  settle();
  EXPECT_EQ(contents(s1, s1.allocate(unit, a.reserve(unit).get())), bytes(unit, secret));
  settle();
  EXPECT_EQ(contents(s1, s1.allocate(unit, a)), bytes(unit, secret));
}

TEST_P(conformance, a_tenant_that_opts_out_is_not_cleared_but_its_own_bytes_are) {
  const budget a = dev.make_budget("a", mib);
  const budget trusted = dev.make_budget("trusted", mib, {.clears_memory = false});
  leave_secret(s1, a);
  EXPECT_EQ(contents(s1, s1.allocate(4 * kib, trusted)), bytes(4 * kib, secret));
  settle();
  leave_secret(s1, trusted);
  const buffer next = s1.allocate(4 * kib, a);
  EXPECT_EQ(contents(s1, next), bytes(4 * kib, 0));
}

TEST_P(conformance, each_kind_of_scratch_memory_is_cleared_between_tenants) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  const auto kept_by_task = [](task& t, auto owner) { // Until the next task asks.
    return t.resource<std::shared_ptr<void>>() = std::move(owner);
  };
  const std::array<scratch_source, 4> ways{
      [](task& t) { return t.temporary(kib); }, [](task& t) { return t.workspace(kib); },
      [&](task& t) {
        kept_by_task(t, nullptr);
        const auto give_back = [to = t.allocator()](void* block) { to.deallocate(block); };
        return kept_by_task(t, std::shared_ptr<void>{t.allocator().allocate(kib), give_back}).get();
      },
      [&](task& t) {
        kept_by_task(t, nullptr);
        const auto made = std::make_shared<buffer>(s1.allocate(kib));
        kept_by_task(t, made);
        return made->data();
      }};
  for (const scratch_source& take : ways) {
    for (int round = 0; round < 2; ++round) {
      // Twice each, since a block that is freed late comes back only at the next turn.
      for (int turn = 0; turn < 2; ++turn)
        EXPECT_THAT(visit_scratch(s1, a, take, secret), Not(Contains(1)));
      for (int turn = 0; turn < 2; ++turn)
        EXPECT_THAT(visit_scratch(s1, b, take, 1), Not(Contains(secret)));
    }
    s1.run([&](task& t) { kept_by_task(t, nullptr); });
    settle();
  }
}

TEST_P(conformance, a_tenant_finds_its_own_workspace_as_it_left_it) {
  const budget a = dev.make_budget("a", mib);
  const auto take = [](task& t) { return t.workspace(kib); };
  visit_scratch(s1, a, take, secret);
  EXPECT_EQ(visit_scratch(s1, a, take, secret), bytes(kib, secret));
}

TEST_P(conformance, what_a_tenants_task_writes_in_a_buffer_with_no_budget_is_its_own) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  buffer plain = s1.allocate(kib);
  const void* address = plain.data();
  const auto body = [](task& t, view<std::byte> out) { launch_fill(t, out.data(), secret, kib); };
  s1.submit({.budget = &a}, body, use(plain)).sync().get();
  plain = {};
  const buffer next = s1.allocate(kib, b);
  ASSERT_EQ(next.data(), address);
  EXPECT_EQ(contents(s1, next), bytes(kib, 0));
}

TEST_P(conformance, a_tenants_bytes_stay_its_own_through_a_copy_and_a_wrap) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  buffer own = s1.allocate(kib, a);
  s1.fill(own, secret);
  buffer plain = s1.allocate(kib);
  const void* address = plain.data();
  buffer wrapped = dev.wrap(plain.data(), kib);
  s1.copy(wrapped, own).sync().get();
  wrapped = {};
  plain = {};
  const buffer next = s1.allocate(kib, b);
  ASSERT_EQ(next.data(), address);
  EXPECT_EQ(contents(s1, next), bytes(kib, 0));
}

TEST_P(conformance, pinned_memory_is_cleared_for_a_tenants_task) {
  const budget tenant = dev.make_budget("a", mib);
  std::fill_n(static_cast<std::uint8_t*>(dev.allocate_pinned(kib).data()), kib, secret);
  s1.run({.budget = &tenant}, [&](task&) {
    const buffer pinned = dev.allocate_pinned(kib);
    EXPECT_EQ(std::count(static_cast<std::uint8_t*>(pinned.data()),
                         static_cast<std::uint8_t*>(pinned.data()) + kib, 0),
              1024);
  });
}

TEST_P(conformance, memory_that_has_been_back_with_the_driver_is_cleared_too) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  leave_secret(s1, a);
  settle();
  ASSERT_NE(dev.trim().get(), 0U);
  const buffer next = s2.allocate(4 * kib, b);
  EXPECT_EQ(contents(s2, next), bytes(4 * kib, 0));
}

TEST_P(conformance, fast_memory_is_cleared_between_tenants) {
  const budget a = dev.make_budget("a", mib);
  const budget b = dev.make_budget("b", mib);
  s1.set_fast_memory(s1.allocate(8 * kib), {.library_bytes = 4 * kib}).get();
  const memory_plan plan = dev.make_memory_plan();
  for (const budget* tenant : {&a, &a, &b, &a}) {
    buffer seen = s1.allocate(2 * kib);
    const auto body = [&](task& t, view<std::byte> out) {
      planned_run run = plan.begin_run(s1);
      const buffer planned = run.allocate(kib);
      launch_copy(t, out.data(), planned.data(), kib);
      launch_copy(t, out.subspan(kib).data(), t.library_memory().data(), kib);
      for (void* each : {planned.data(), static_cast<void*>(t.library_memory().data())})
        launch_fill(t, each, tenant == &a ? secret : 1, kib);
    };
    s1.submit({.budget = tenant}, body, overwrite(seen));
    EXPECT_THAT(contents(s1, seen), Not(Contains(tenant == &a ? 1 : secret)));
    plan.sync().get();
  }
  EXPECT_EQ(plan.stats().fast_bytes, 3 * kib);
}

} // namespace
} // namespace troupe::testing
