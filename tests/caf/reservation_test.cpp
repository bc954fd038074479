// A client's reservation, its guaranteed share, and word of pressure.

#include "tests/caf/hosted.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

// NOLINTBEGIN(performance-move-const-arg): only CAF 0.17's pending replies are trivial to copy.

TEST_F(hosted, a_clients_allocations_are_charged_to_its_reservation_until_it_ends_that) {
  client own{system, actor};
  EXPECT_ERROR(own.ask(msg::resize{mib}), invalid_argument, "no reservation");
  own.ask(msg::reserve{2 * mib});
  EXPECT_ERROR(own.ask(msg::reserve{mib}), invalid_argument, "already");
  EXPECT_ERROR(own.allocate_one(3 * mib), over_budget, "reservation");
  own.ask(msg::resize{4 * mib});
  const buffer_id kept = own.allocate_one(3 * mib);

  own.ask(msg::resize{0});
  own.allocate_one(5 * mib);
  EXPECT_EQ(own.download(kept, 1), std::string(1, 0));
}

TEST_F(hosted, of_two_clients_that_cannot_grow_the_lower_is_preempted) {
  client urgent{system, actor};
  client patient{system, actor};
  patient.ask(msg::reserve{6 * mib});
  urgent.ask(msg::reserve{.bytes = 6 * mib, .priority = 1});
  const buffer_id data = patient.allocate_one(6 * mib);
  auto grown = urgent.send(msg::resize{8 * mib});
  EXPECT_ERROR(patient.ask(msg::resize{8 * mib}), preempted, "");
  patient.ask(msg::release{{data}});
  patient.ask(msg::resize{0});
  client::receive(std::move(grown));
  urgent.allocate_one(8 * mib);
}

TEST_F(hosted, a_reserve_ends_with_its_timeout_a_resize_to_zero_or_its_client) {
  buffer all = cpu.allocate(12 * mib);
  client own{system, actor};
  EXPECT_ERROR(own.ask(msg::reserve{.bytes = mib, .timeout = 1ms}), timed_out, "");
  auto waiting = own.send(msg::reserve{mib});
  own.ask(msg::resize{0});
  EXPECT_ERROR(client::receive(std::move(waiting)), cancelled, "");

  std::optional<client> doomed{std::in_place, system, actor};
  (void)doomed->send(msg::reserve{mib});
  own.await([](const device_report& now) { return now.waiters == 1; });
  doomed.reset();
  own.await([](const device_report& now) { return now.waiters == 0; });
  all = {};
  own.ask(msg::reserve{8 * mib});
}

TEST_F(hosted, each_client_has_its_guaranteed_share_and_one_too_many_is_refused) {
  const device_actor sharing = spawn_device(system, cpu, {.client_guaranteed = 5 * mib});
  client first{system, sharing};
  std::optional<client> second{std::in_place, system, sharing};
  client third{system, sharing};
  first.allocate_one(0);
  second->allocate_one(0);
  EXPECT_EQ(third.report().guaranteed_bytes, 10 * mib);
  EXPECT_ERROR(third.allocate_one(0), out_of_memory, "");
  EXPECT_ERROR(first.allocate({.sizes = {4 * mib, 4 * mib}, .timeout = 0s}), timed_out, "");
  second->allocate_one(5 * mib);

  second.reset();
  third.await([](const device_report& now) { return now.guaranteed_bytes == 5 * mib; });
  third.allocate_one(5 * mib);
}

TEST_F(hosted, word_of_pressure_says_whether_the_request_is_the_clients_own) {
  client own{system, actor};
  client other{system, actor};
  own.allocate_one(8 * mib);
  auto told = own.send(msg::pressure{});
  auto overheard = other.send(msg::pressure{});
  (void)other.report();
  (void)own.send(msg::allocate{{mib}});
  const auto word = client::receive<pressure_report>(std::move(told));
  EXPECT_EQ(std::tuple(word.bytes_short, word.over_budget, word.is_own),
            std::tuple(mib, true, true));
  EXPECT_FALSE(client::receive<pressure_report>(std::move(overheard)).is_own);
}

TEST_F(hosted, pressure_that_never_comes_does_not_keep_the_actor) {
  const obituary end{actor};
  {
    client own{system, std::exchange(actor, nullptr)};
    (void)own.send(msg::pressure{});
    EXPECT_EQ(own.report().clients, 1);
  }
  EXPECT_FALSE(from_caf(end.await())) << "it should have ended for want of a handle";
}

// NOLINTEND(performance-move-const-arg)

} // namespace
} // namespace troupe::testing
