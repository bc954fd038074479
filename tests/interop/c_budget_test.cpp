// The C interface's budgets, reservations and futures.

#include "tests/interop/c_interface.hpp"

#include "tests/support/gate.hpp"

#include <array>
#include <thread>

namespace troupe::testing {
namespace {

TEST_F(c_interface, charges_a_budget_until_the_free_or_until_recorded_streams_are_through) {
  troupe_budget* tenant = nullptr;
  EXPECT_OK(troupe_make_budget(gpu, "tenant", 8 * mib, &tenant));
  const troupe_allocation_options options{.alignment = 0, .budget = tenant, .transient_stream = 0};
  const auto used_bytes = [tenant] {
    troupe_budget_stats now{};
    EXPECT_OK(troupe_get_budget_stats(tenant, &now, sizeof now));
    return now.used_bytes;
  };
  cudaStream_t own = pool_stream();
  cudaStream_t side = pool_stream();
  void* block = nullptr;
  void* refused = nullptr;
  std::ranges::for_each(std::array{own, side}, sim::hold);

  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  EXPECT_EQ(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &refused),
            TROUPE_OVER_BUDGET);
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_EQ(used_bytes(), 0U);

  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  EXPECT_OK(troupe_record_stream(gpu, block, side));
  EXPECT_OK(troupe_free(gpu, block));
  EXPECT_EQ(used_bytes(), 6 * mib);
  std::ranges::for_each(std::array{own, side}, sim::release);
  EXPECT_OK(troupe_allocate_with(gpu, 6 * mib, own, &options, sizeof options, &block));
  troupe_drop_budget(tenant);
  EXPECT_OK(troupe_free(gpu, block));
}

/// A tenant that may have the whole device.
class c_reservations : public c_interface {
protected:
  void SetUp() override {
    c_interface::SetUp();
    EXPECT_OK(troupe_make_budget(gpu, "tenant", 64 * mib, &tenant));
  }

  void TearDown() override {
    troupe_drop_budget(tenant);
    c_interface::TearDown();
  }

  [[nodiscard]] troupe_future* ask_for(std::size_t bytes, troupe_wait_options options = {}) const {
    troupe_future* asked = nullptr;
    EXPECT_OK(troupe_reserve(tenant, bytes, &options, sizeof options, &asked));
    return asked;
  }

  static troupe_budget* granted(troupe_future* asked) {
    troupe_budget* reservation = nullptr;
    EXPECT_OK(troupe_get_reservation(asked, &reservation));
    troupe_drop_future(asked);
    return reservation;
  }

  void* allocate_in(const troupe_budget* charged, std::size_t bytes) const {
    const troupe_allocation_options options{
        .alignment = 0, .budget = charged, .transient_stream = 0};
    void* block = nullptr;
    EXPECT_OK(troupe_allocate_with(gpu, bytes, nullptr, &options, sizeof options, &block));
    return block;
  }

  static troupe_budget_stats stats_of(const troupe_budget* budget) {
    troupe_budget_stats now{};
    EXPECT_OK(troupe_get_budget_stats(budget, &now, sizeof now));
    return now;
  }

  static troupe_wait_options with_priority(int priority) { return {priority, 0, 0}; }

  troupe_budget* tenant = nullptr;
};

TEST_F(c_reservations, are_spent_grown_and_shrunk) {
  troupe_budget* room = granted(ask_for(8 * mib));
  EXPECT_EQ(stats().promised_bytes, 8 * mib);
  void* first = allocate_in(room, 8 * mib);
  EXPECT_OK(troupe_resize(room, 16 * mib, nullptr, 0, nullptr));
  void* second = allocate_in(room, 8 * mib);
  EXPECT_OK(troupe_free(gpu, first));
  EXPECT_OK(troupe_resize(room, 0, nullptr, 0, nullptr));
  EXPECT_EQ(stats_of(room).limit_bytes, 8 * mib);
  EXPECT_EQ(troupe_resize(tenant, mib, nullptr, 0, nullptr), TROUPE_INVALID_ARGUMENT);
  troupe_drop_budget(room);
  EXPECT_OK(troupe_free(gpu, second));
}

TEST_F(c_reservations, wait_by_priority_for_memory_that_a_stream_has_freed) {
  void* hog = allocate_in(nullptr, 40 * mib);
  troupe_future* patient = ask_for(40 * mib);
  troupe_future* urgent = ask_for(40 * mib, with_priority(1));
  gate woken;
  EXPECT_OK(troupe_future_on_ready(
      urgent, [](void* own) { static_cast<gate*>(own)->open(); }, &woken));
  EXPECT_EQ(stats().waiters, 2U);
  EXPECT_EQ(stats_of(tenant).waiters, 2U);

  EXPECT_OK(cudaMemsetAsync(hog, 1, kib, nullptr));
  EXPECT_OK(troupe_free(gpu, hog));
  woken.wait();
  EXPECT_TRUE(troupe_future_ready(urgent));
  EXPECT_FALSE(troupe_future_ready(patient));
  troupe_drop_future(urgent); // And with it the reservation.
  troupe_drop_budget(granted(patient));
}

TEST_F(c_reservations, end_their_wait_with_a_timeout_a_cancel_or_a_drop) {
  void* hog = allocate_in(nullptr, 40 * mib);
  troupe_future* hasty = ask_for(40 * mib, {.priority = 0, .has_timeout = 1, .timeout_ns = 1000});
  troupe_budget* none = tenant;
  EXPECT_EQ(troupe_future_wait(hasty), TROUPE_TIMED_OUT);
  EXPECT_EQ(troupe_get_reservation(hasty, &none), TROUPE_TIMED_OUT);
  EXPECT_EQ(troupe_future_wait(hasty), TROUPE_TIMED_OUT);
  EXPECT_EQ(none, nullptr);
  EXPECT_FALSE(troupe_future_cancel(hasty));
  troupe_drop_future(hasty);

  troupe_future* cancelled = ask_for(40 * mib);
  std::jthread waiter{[=] { EXPECT_EQ(troupe_future_wait(cancelled), TROUPE_CANCELLED); }};
  EXPECT_TRUE(troupe_future_cancel(cancelled));
  waiter.join();
  troupe_drop_future(cancelled);

  troupe_drop_future(ask_for(40 * mib));
  EXPECT_EQ(stats().waiters, 0U);
  EXPECT_OK(troupe_free(gpu, hog));
}

TEST_F(c_reservations, of_two_that_cannot_grow_the_lower_is_preempted) {
  EXPECT_OK(troupe_set_budget_limit(tenant, 32 * mib, nullptr));
  troupe_budget* patient = granted(ask_for(16 * mib));
  troupe_budget* urgent = granted(ask_for(16 * mib, with_priority(1)));
  void* block = allocate_in(patient, 16 * mib);
  troupe_future* grown = nullptr;
  EXPECT_OK(troupe_resize(urgent, 20 * mib, nullptr, 0, &grown));
  EXPECT_EQ(troupe_resize(patient, 20 * mib, nullptr, 0, nullptr), TROUPE_PREEMPTED);
  EXPECT_FALSE(troupe_future_ready(grown));

  EXPECT_OK(troupe_free(gpu, block));
  troupe_drop_budget(patient);
  EXPECT_OK(troupe_future_wait(grown));
  EXPECT_EQ(stats_of(urgent).limit_bytes, 20 * mib);
  troupe_drop_future(grown);
  troupe_drop_budget(urgent);
}

TEST_F(c_reservations, a_plain_allocation_behind_one_that_waits_is_refused_after_one_wait) {
  EXPECT_OK(troupe_set_budget_limit(tenant, 16 * mib, nullptr));
  void* older = allocate_in(tenant, 8 * mib);
  troupe_future* waiting = ask_for(16 * mib);
  void* held = allocate_in(tenant, 2 * mib); // It passes, and is then all that is in the way.
  EXPECT_OK(troupe_free(gpu, older));
  const troupe_allocation_options options{.alignment = 0, .budget = tenant, .transient_stream = 0};
  const std::uint64_t events = sim::calls("cudaEventRecord");
  void* refused = nullptr;
  EXPECT_EQ(troupe_allocate_with(gpu, mib, nullptr, &options, sizeof options, &refused),
            TROUPE_WOULD_BLOCK);
  EXPECT_LT(sim::calls("cudaEventRecord") - events, 100U);
  troupe_drop_future(waiting);
  EXPECT_OK(troupe_free(gpu, held));
}

TEST_F(c_reservations, a_guaranteed_share_is_kept_from_others_until_it_is_lowered) {
  const troupe_budget_options options{.guaranteed_bytes = 32 * mib};
  troupe_budget* paying = nullptr;
  EXPECT_OK(troupe_make_budget_with(gpu, "paying", 48 * mib, &options, sizeof options, &paying));
  EXPECT_EQ(stats().guaranteed_bytes, 32 * mib);
  void* block = nullptr;
  EXPECT_EQ(troupe_allocate(gpu, 40 * mib, nullptr, &block), TROUPE_OUT_OF_MEMORY);
  EXPECT_EQ(troupe_set_limit(gpu, 16 * mib), TROUPE_WOULD_BLOCK);

  const std::size_t lower = 8 * mib;
  EXPECT_OK(troupe_set_budget_limit(paying, 16 * mib, &lower));
  EXPECT_EQ(stats_of(paying).limit_bytes, 16 * mib);
  EXPECT_EQ(stats_of(paying).guaranteed_bytes, lower);
  EXPECT_OK(troupe_set_budget_limit(paying, 0, nullptr));
  EXPECT_EQ(stats().guaranteed_bytes, 0U);
  EXPECT_OK(troupe_free(gpu, allocate_in(nullptr, 40 * mib)));
  troupe_drop_budget(paying);
}

TEST_F(c_reservations, word_of_pressure_names_the_budget_and_is_given_once) {
  EXPECT_OK(troupe_set_budget_limit(tenant, 16 * mib, nullptr));
  void* held = allocate_in(tenant, 12 * mib);
  troupe_future* word = nullptr;
  EXPECT_OK(troupe_pressure(gpu, &word));
  troupe_future* waiting = ask_for(8 * mib);

  troupe_memory_pressure pressure{};
  troupe_budget* none = nullptr;
  EXPECT_EQ(troupe_get_reservation(word, &none), TROUPE_INVALID_ARGUMENT);
  EXPECT_OK(troupe_get_pressure(word, &pressure, sizeof pressure));
  EXPECT_EQ(pressure.bytes_short, 4 * mib);
  EXPECT_STREQ(pressure.budget_name, "tenant");
  EXPECT_TRUE(pressure.over_budget);
  EXPECT_EQ(troupe_get_pressure(word, &pressure, sizeof pressure), TROUPE_INVALID_ARGUMENT);
  EXPECT_TRUE(troupe_future_ready(word));
  troupe_drop_future(word);
  troupe_drop_future(waiting);
  EXPECT_OK(troupe_free(gpu, held));
}

} // namespace
} // namespace troupe::testing
