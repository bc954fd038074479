#include "tests/caf/hosted.hpp"
#include "tests/xpu/cards.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

TEST_F(hosted, a_runtimes_actors_live_in_the_hosts_system_and_leave_it_running) {
  const caf::actor_id before = system.latest_actor_id();
  runtime second = make_runtime(system);
  const stream work = second.device().make_stream();
  EXPECT_GT(system.latest_actor_id(), before);
  buffer data = work.allocate(2);
  work.fill(data, 'a');
  EXPECT_THAT(work.download<char>(data).get(), ::testing::ElementsAre('a', 'a'));

  second.shutdown();
  EXPECT_EQ(client(system, actor).report().device, "cpu");
  actor = nullptr;
  system.await_all_actors_done(); // The first runtime's do not count.
  EXPECT_EQ(cpu.allocate(1).size(), 1);
}

// NOLINTBEGIN(performance-move-const-arg): only CAF 0.17's pending replies are trivial to copy.

TEST_F(hosted, requests_need_not_wait_for_each_other) {
  client own{system, actor};
  const buffer_id data = own.allocate_one(5);
  auto uploaded = own.send(msg::upload{data, 1, "abc"});
  auto ran = own.send(msg::run{"add", {data}, "1"});
  auto downloaded = own.send(msg::download{data, 0, 5});
  own.ask(msg::release{{data}});
  client::receive(std::move(uploaded));
  client::receive(std::move(ran));
  EXPECT_EQ(client::receive<std::string>(std::move(downloaded)), "\1bcd\1");
  EXPECT_EQ(own.report().live_bytes, 0);
}

TEST_F(hosted, a_buffer_is_its_clients_alone_and_so_are_its_bytes) {
  client first{system, actor};
  client second{system, actor};
  const buffer_id secret = first.allocate_one(6);
  first.ask(msg::upload{secret, 0, "secret"});
  EXPECT_ERROR(second.download(secret, 6), invalid_argument, "is another's");
  EXPECT_ERROR(second.ask(msg::upload{secret, 0, "x"}), invalid_argument, "is another's");
  EXPECT_ERROR(second.ask(msg::run{"add", {secret}, "1"}), invalid_argument, "is another's");
  EXPECT_ERROR(second.ask(msg::release{{secret}}), invalid_argument, "is another's");
  EXPECT_ERROR(first.ask(msg::release{{secret, {}}}), invalid_argument, "no buffer 0");
  EXPECT_EQ(first.download(secret, 6), "secret");

  first.ask(msg::release{{secret}});
  EXPECT_ERROR(first.download(secret, 6), invalid_argument, "was released");
  cpu.drain().get();
  EXPECT_EQ(second.download(second.allocate_one(6), 6), std::string(6, 0));
}

TEST_F(hosted, mistakes_are_answered_with_their_cause) {
  client own{system, actor};
  const buffer_id data = own.allocate_one(2 * mib);
  EXPECT_ERROR(own.ask(msg::run{"mul"}), invalid_argument, "whose tasks are: add, hold");
  EXPECT_ERROR(own.ask(msg::run{"add", {}, "1"}), invalid_argument, "at least 1 buffers");
  EXPECT_ERROR(own.ask(msg::run{"add", {data}, "one"}), task_failed, "stoi");
  EXPECT_ERROR(own.ask(msg::run{"add", {data}, std::string(mib + 1, '1')}), invalid_argument,
               "one message");
  EXPECT_ERROR(own.download(data, mib + 1), invalid_argument, "one message");
  EXPECT_ERROR(own.download(data, 2, UINT64_MAX), invalid_argument, "");
  EXPECT_ERROR(own.ask(msg::upload{data, 2 * mib, "x"}), invalid_argument, "");
  EXPECT_ERROR(own.allocate({.sizes = std::vector<std::uint64_t>(1025)}), invalid_argument, "1024");
  EXPECT_ERROR(own.allocate({.sizes = {UINT64_MAX, 2}}), over_budget, "");
  EXPECT_ERROR(own.allocate({.sizes = {7 * mib}, .timeout = 1ms}), timed_out, "budget");

  EXPECT_ERROR(own.ask(msg::run{"add", {data}, "0"}), task_failed, "nothing to add");
  EXPECT_ERROR(own.download(data, 1), dependency_failed, "nothing to add");
  EXPECT_ERROR(spawn_device(system, cpu, {.streams = 0}), invalid_argument, "zero");
  EXPECT_ERROR(spawn_device(system, cpu, {.tasks = {{"none", {}}}}), invalid_argument, "none");
  EXPECT_ERROR(spawn_node(system, {device_actor{}}), invalid_argument, "empty");
}

TEST_F(hosted, a_client_may_hold_and_ask_only_so_much) {
  client own{system, actor};
  const buffer_id all = own.allocate_one(8 * mib);
  for (int waiting = 0; waiting < 64; ++waiting)
    (void)own.send(msg::allocate{{1}});
  EXPECT_ERROR(own.download(all, 1), queue_full, "64 requests");

  client other{system, actor};
  const msg::allocate empties{std::vector<std::uint64_t>(1024)};
  for (int request = 0; request < 64; ++request)
    other.allocate(empties);
  EXPECT_ERROR(other.allocate_one(0), over_budget, "65536 buffers");

  own.ask(msg::release{{all}}); // The way out is never refused.
  other.await([](const device_report& now) { return now.live_bytes == 64 * std::size_t{256}; });
}

TEST_F(hosted, a_dead_clients_work_is_dropped_and_its_memory_returns_when_the_device_is_through) {
  client heir{system, actor};
  std::optional<client> doomed{std::in_place, system, actor};
  const buffer_id data = doomed->allocate_one(8 * mib);
  (void)doomed->send(msg::run{"hold", {data}});
  (void)doomed->send(msg::run{"hold", {data}});
  (void)doomed->send(msg::allocate{{mib}});
  begun.wait();
  heir.await([](const device_report& now) { return now.waiters == 1; });
  EXPECT_EQ(heir.report().unfinished_tasks, 2);

  doomed.reset();
  heir.await([](const device_report& now) { return now.clients == 0 && now.waiters == 0; });
  auto inherited = heir.send(msg::allocate{{8 * mib}});
  heir.await([](const device_report& now) { return now.waiters == 1; });
  finish.open();
  EXPECT_EQ(client::receive<std::vector<buffer_id>>(std::move(inherited)).size(), 1);
  EXPECT_EQ(holds, 1) << "the task that had not begun should have been skipped";
}

TEST_F(hosted, a_grant_that_comes_after_its_requests_timeout_is_returned) {
  client own{system, spawn_device(system, cpu, {.claim_time = 10ms})};
  buffer all = cpu.allocate(12 * mib);
  EXPECT_ERROR(client::receive<std::vector<buffer_id>>(own.send(msg::allocate{{8 * mib}}, 5ms)),
               not_supported, "request_timeout");
  own.await([](const device_report& now) { return now.waiters == 1; });
  all = {};
  EXPECT_EQ(cpu.make_stream().async_allocate(12 * mib, {.timeout = 30s}).get().size(), 12 * mib);
}

TEST_F(hosted, a_client_that_is_slow_to_use_a_late_grant_still_has_its_buffers) {
  client own{system, spawn_device(system, cpu, {.claim_time = 0s})};
  buffer all = cpu.allocate(12 * mib);
  auto late = own.send(msg::allocate{{4 * mib, 4 * mib}});
  EXPECT_ERROR(own.allocate({.sizes = {1}, .timeout = 5ms}), timed_out, "");
  all = {};
  const auto ids = client::receive<std::vector<buffer_id>>(std::move(late));

  const stream other = cpu.make_stream();
  all = other.async_allocate(12 * mib, {.timeout = 30s}).get();
  other.fill(all, 9).sync().get();
  EXPECT_ERROR(own.download(ids[0], 2), out_of_memory, "claim_time");
  own.ask(msg::release{{ids[1]}});
  all = {};
  own.ask(msg::upload{ids[0], 1, "a"});
  EXPECT_EQ(own.download(ids[0], 3), std::string("\0a\0", 3));
  EXPECT_EQ(own.report().live_bytes, 4 * mib);
  EXPECT_ERROR(own.download(ids[1], 1), invalid_argument, "was released");
}

TEST_F(hosted, a_grant_that_did_not_wait_is_kept_unused) {
  client own{system, spawn_device(system, cpu, {.claim_time = 0s})};
  for (bool prompt = false; !prompt;) { // On a stalled machine, any grant is late.
    const auto asked = std::chrono::steady_clock::now();
    const buffer_id data = own.allocate_one(mib);
    prompt = std::chrono::steady_clock::now() - asked < 250ms;
    if (!prompt)
      own.ask(msg::release{{data}});
    cpu.drain().get();
  }
  EXPECT_EQ(own.report().live_bytes, mib);
}

TEST_F(hosted, naming_one_buffer_of_a_late_grant_keeps_them_all) {
  client own{system, spawn_device(system, cpu, {.claim_time = 1s})};
  buffer all = cpu.allocate(12 * mib);
  auto used = own.send(msg::allocate{{2 * mib, 2 * mib}});
  (void)own.send(msg::allocate{{6 * mib}});
  EXPECT_ERROR(own.allocate({.sizes = {1}, .timeout = 5ms}), timed_out, "");
  all = {};
  own.ask(msg::upload{client::receive<std::vector<buffer_id>>(std::move(used)).at(0), 0, "kept"});
  own.await([](const device_report& now) { return now.waiters == 0 && now.live_bytes < 6 * mib; });
  EXPECT_EQ(own.report().live_bytes, 4 * mib);
}

TEST_F(hosted, one_clients_long_task_holds_up_no_other) {
  client slow{system, actor};
  (void)slow.send(msg::run{"hold", {slow.allocate_one(1)}});
  begun.wait();
  client quick{system, actor};
  const buffer_id data = quick.allocate_one(1);
  quick.ask(msg::run{"add", {data}, "65"});
  EXPECT_EQ(quick.download(data, 1), "A");
  finish.open();
}

TEST_F(hosted, a_killed_actor_answers_what_it_was_asked_and_frees_everything) {
  client own{system, actor};
  own.allocate_one(8 * mib);
  auto waiting = own.send(msg::allocate{{1}});
  own.await([](const device_report& now) { return now.waiters == 1; });
  const obituary end{actor};
  compat::send_exit(actor, caf::exit_reason::kill);
  EXPECT_ERROR(client::receive<std::vector<buffer_id>>(std::move(waiting)), not_supported, "kill");
  EXPECT_EQ(end.await(), caf::exit_reason::kill);
  EXPECT_EQ(cpu.make_stream().async_allocate(11 * mib).get().size(), 11 * mib);
}

// NOLINTEND(performance-move-const-arg)

TEST_F(hosted, the_actor_ends_with_its_runtime_and_leaves_its_node) {
  const node_actor node = spawn_node(system, {actor});
  const auto listed = [&] {
    const caf::scoped_actor self{system};
    return client::receive<std::vector<device_actor>>(
        compat::request(self.ptr(), node, compat::forever, msg::devices{}));
  };
  EXPECT_EQ(listed().size(), 1);
  const obituary end{actor};
  rt.shutdown();
  EXPECT_EQ(end.await(), errc::shut_down);
  while (!listed().empty())
    std::this_thread::yield();
}

TEST_F(hosted, the_actor_ends_when_its_device_is_lost) {
  const runtime cards{{.xpu_library = install_xpus(generation::kl3), .log_level = log_level::off}};
  const auto fault = [](const task_call& call) {
    return call.stream.submit([](task& t) { sim::xpu::fail_stream(t.native_stream()); });
  };
  const device_actor card = spawn_device(system, cards.device("xpu:0"), {.tasks = {{"x", fault}}});
  const obituary end{card};
  client own{system, card};
  const buffer_id data = own.allocate_one(4);
  own.ask(msg::upload{data, 1, "ab"});
  EXPECT_EQ(own.download(data, 4), std::string("\0ab\0", 4));
  EXPECT_ERROR(own.ask(msg::run{"x"}), device_lost, "xpu:0");
  EXPECT_EQ(end.await(), errc::device_lost);
}

TEST(caf_errors, keep_their_code_and_message) {
  const caf::error sent = to_caf({errc::over_budget, "too much"});
  EXPECT_EQ(sent, errc::over_budget);
  EXPECT_NE(sent, errc::out_of_memory);
  EXPECT_ERROR(throw from_caf(sent).value(), over_budget, "too much");
  EXPECT_FALSE(from_caf(caf::sec::request_timeout));
  EXPECT_FALSE(from_caf({}));
}

} // namespace
} // namespace troupe::testing
