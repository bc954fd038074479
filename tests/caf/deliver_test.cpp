#include "tests/caf/hosted.hpp"

#include <thread>

namespace troupe::testing {
namespace {

TEST_F(hosted, a_future_reaches_a_typed_actor_that_nobody_else_keeps) {
  buffer all = cpu.allocate(11 * mib);
  std::promise<std::size_t> size;
  const gate waiting;
  (void)spawn<node_actor::base>([&](node_actor::pointer self) -> node_actor::behavior_type {
    deliver(self, cpu.default_stream().async_allocate(2 * mib),
            [&, self, only_moves = std::make_unique<int>()](future<buffer> ready) {
              EXPECT_TRUE(self->current_mailbox_element()->mid.is_response());
              size.set_value(ready.get().size());
            });
    waiting.open();
    return {[](msg::devices) { return std::vector<device_actor>{}; }};
  });
  waiting.wait();
  all = {};
  EXPECT_EQ(size.get_future().get(), 2 * mib);
}

TEST(hosts_system, may_end_before_the_thread_that_started_a_streams_actor) {
  const gate submitted;
  const gate system_gone;
  std::jthread caller;
  {
    caf::actor_system_config settings;
    caf::actor_system system{settings};
    const runtime rt = make_runtime(system, {});
    caller = std::jthread{[&] {
      rt.device("cpu").make_stream().submit([](task&) {});
      submitted.open();
      system_gone.wait();
    }};
    submitted.wait();
  }
  system_gone.open();
}

TEST_F(hosted, a_ready_future_is_delivered_later_too_and_brings_its_error) {
  std::vector<std::string> order;
  const caf::scoped_actor main{system};
  main->wait_for(spawn<caf::event_based_actor>([&](caf::event_based_actor* self) {
    EXPECT_ERROR(deliver(self, future<void>{}, [](future<void>) {}), invalid_argument, "empty");
    deliver(self, cpu.default_stream().async_allocate(64 * mib), [&](future<buffer> ready) {
      EXPECT_ERROR(ready.get(), out_of_memory, "");
      order.emplace_back("failed");
    });
    deliver(self, mark{}.sync(), [&](future<void>) { order.emplace_back("ready"); });
    order.emplace_back("asked");
  }));
  ASSERT_THAT(order, ::testing::UnorderedElementsAre("asked", "failed", "ready"));
  EXPECT_EQ(order[0], "asked");
}

TEST_F(hosted, a_killed_actors_wait_is_withdrawn) {
  const buffer all = cpu.allocate(11 * mib);
  const caf::actor waiter = spawn<caf::event_based_actor>([&](caf::event_based_actor* self) {
    deliver(self, cpu.default_stream().async_allocate(2 * mib),
            [](future<buffer>) { ADD_FAILURE() << "a dead actor's handler ran"; });
  });
  client watching{system, actor};
  watching.await([](const device_report& now) { return now.waiters == 1; });
  compat::send_exit(waiter, caf::exit_reason::kill);
  watching.await([](const device_report& now) { return now.waiters == 0; });
}

TEST_F(hosted, a_copy_of_any_size_travels_in_pieces) {
  auto random = seeded_random();
  for (const std::size_t size : {std::size_t{0}, max_piece_bytes, 2 * max_piece_bytes + 1}) {
    std::string sent(size, 0);
    std::ranges::generate(sent, [&] { return static_cast<char>(random()); });
    std::optional<std::string> got;
    caf::error too_long;
    const caf::scoped_actor main{system};
    main->wait_for(spawn<caf::event_based_actor>([&](caf::event_based_actor* self) {
      compat::request(self, actor, compat::forever, msg::allocate{{size}})
          .then([&, self](const std::vector<buffer_id>& ids) {
            upload_in_pieces(self, actor, caf::infinite, ids[0], sent + 'x',
                             [&](caf::error failure) { too_long = std::move(failure); });
            upload_in_pieces(
                self, actor, caf::infinite, ids[0], sent, [&, self, ids](const auto& why) {
                  EXPECT_FALSE(why);
                  download_in_pieces(self, actor, std::chrono::minutes{9}, ids[0], size,
                                     [&](caf::expected<std::string> bytes) { got = *bytes; });
                });
          });
    }));
    EXPECT_TRUE(got == sent) << size;
    EXPECT_EQ(too_long, errc::invalid_argument);
  }
}

} // namespace
} // namespace troupe::testing
