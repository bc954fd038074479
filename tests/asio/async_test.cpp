#include "troupe/asio.hpp"

#include "tests/support/expect.hpp"
#include "tests/support/gate.hpp"
#include "troupe/troupe.hpp"

#include <asio/bind_cancellation_slot.hpp>
#include <asio/bind_executor.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/experimental/awaitable_operators.hpp>
#include <asio/io_context.hpp>
#include <asio/io_context_strand.hpp>
#include <asio/strand.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>

#include <future>
#include <thread>

namespace troupe::testing {
namespace {

using namespace asio::experimental::awaitable_operators;
using asio::use_awaitable;

void rethrow(const std::exception_ptr& failure) {
  if (failure)
    std::rethrow_exception(failure);
}

class asio_adapter : public ::testing::Test {
protected:
  /// A request that waits until `hog` is dropped.
  future<buffer> waiting_request() {
    if (!hog)
      hog = work.allocate(5 * mib);
    return work.async_allocate(5 * mib);
  }

  /// Once the device has seen everything sent so far.
  device_stats settled() {
    cpu.drain().get();
    cpu.trim().get();
    return cpu.stats();
  }

  void run(asio::awaitable<void> body) {
    asio::co_spawn(loop, std::move(body), rethrow);
    loop.run();
  }

  runtime rt{{.limit = 8 * mib}};
  device cpu = rt.device();
  stream work = cpu.make_stream();
  buffer hog;
  asio::io_context loop;
};

TEST_F(asio_adapter, keeps_the_loop_running_and_resumes_on_the_handlers_executor) {
  const auto strand = asio::make_strand(loop);
  buffer got;
  async(waiting_request(),
        asio::bind_executor(strand, [&, move_only = std::make_unique<int>()](
                                        const std::exception_ptr& failure, buffer granted) {
          EXPECT_FALSE(failure);
          EXPECT_TRUE(strand.running_in_this_thread());
          got = std::move(granted);
        }));
  loop.poll();
  EXPECT_FALSE(loop.stopped());
  EXPECT_FALSE(got);

  hog = {};
  loop.run();
  EXPECT_EQ(got.size(), 5 * mib);
}

TEST_F(asio_adapter, never_completes_inside_the_initiating_call) {
  asio::io_context::strand strand{loop};
  std::string order;
  asio::post(strand, [&] {
    async(mark{}.sync(), asio::bind_executor(strand, [&](const std::exception_ptr& failure) {
            order += failure ? "failed" : "completed";
          }));
    order += "returned, ";
  });
  loop.run();
  EXPECT_EQ(order, "returned, completed");
}

TEST_F(asio_adapter, runs_a_plain_callback_where_it_may_block) {
  std::promise<std::size_t> size;
  async(waiting_request(), [&](const std::exception_ptr&, const buffer& granted) {
    work.submit([](task&) {}).sync().get(); // A continuation would get would_block.
    size.set_value(granted.size());
  });
  hog = {};
  EXPECT_EQ(size.get_future().get(), 5 * mib);
}

TEST_F(asio_adapter, gives_a_standard_future_the_value_or_the_error) {
  EXPECT_EQ(async(work.async_allocate(kib), asio::use_future).get().size(), kib);
  EXPECT_ERROR(async(work.async_allocate(9 * mib), asio::use_future).get(), out_of_memory,
               "9.00 MiB");
}

TEST_F(asio_adapter, gives_a_coroutine_the_value_or_the_error) {
  const mark failed = work.submit([](task&) { throw std::runtime_error{"no such kernel"}; });
  std::vector<std::uint8_t> bytes;
  const auto body = [&]() -> asio::awaitable<void> {
    buffer sevens = co_await async(work.async_allocate(2), use_awaitable);
    co_await async(work.fill(sevens, 7).sync(), use_awaitable);
    bytes = co_await async(work.download<std::uint8_t>(sevens), use_awaitable);
    co_await async(failed.sync(), use_awaitable);
  };
  EXPECT_ERROR(run(body()), task_failed, "no such kernel");
  EXPECT_THAT(bytes, ::testing::ElementsAre(7, 7));
}

TEST_F(asio_adapter, passes_a_value_without_a_default_in_an_optional) {
  auto lost = async(cpu.lost(), asio::use_future);
  static_assert(std::is_same_v<decltype(lost.get()), std::optional<error>>);
  rt.shutdown();
  EXPECT_ERROR(lost.get(), shut_down, "");
}

TEST_F(asio_adapter, refuses_an_empty_future) {
  EXPECT_ERROR(async(future<void>{}, use_awaitable), invalid_argument, "empty");
  future<void> watched = mark{}.sync();
  watched.on_ready([] {});
  EXPECT_ERROR(async(std::move(watched), use_awaitable), invalid_argument, "already used");
}

TEST_F(asio_adapter, cancels_through_the_slot_and_then_leaves_it) {
  asio::cancellation_signal signal;
  std::exception_ptr outcome;
  const auto note = [&](const std::exception_ptr& failure, const buffer&) { outcome = failure; };
  async(waiting_request(),
        asio::bind_cancellation_slot(signal.slot(), asio::bind_executor(loop, note)));
  signal.emit(asio::cancellation_type::none);
  EXPECT_EQ(settled().waiters, 1);

  signal.emit(asio::cancellation_type::total);
  loop.run();
  EXPECT_ERROR(rethrow(outcome), cancelled, "");
  EXPECT_EQ(settled().waiters, 0);
  EXPECT_FALSE(signal.slot().has_handler());
}

TEST_F(asio_adapter, races_a_timer_and_frees_a_value_that_loses) {
  asio::steady_timer expired{loop, asio::steady_timer::time_point::min()};
  asio::steady_timer never{loop, asio::steady_timer::time_point::max()};
  const auto at_once = []() -> asio::awaitable<void> { co_return; };
  const auto body = [&]() -> asio::awaitable<void> {
    auto raced =
        co_await (async(waiting_request(), use_awaitable) || expired.async_wait(use_awaitable));
    EXPECT_EQ(raced.index(), 1);
    EXPECT_EQ(settled().waiters, 0);
    hog = {};

    // Too late to cancel: the value exists by the time that its rival wins.
    future<buffer> granted = work.async_allocate(mib);
    granted.wait();
    const auto late = co_await (at_once() || async(std::move(granted), use_awaitable));
    EXPECT_EQ(late.index(), 0);

    raced = co_await (async(work.async_allocate(kib), use_awaitable) ||
                      never.async_wait(use_awaitable));
    EXPECT_EQ(std::get<0>(raced).size(), kib);
  };
  run(body());
  EXPECT_EQ(settled().live_bytes, 0);
}

TEST_F(asio_adapter, drops_the_handler_and_the_future_with_the_context) {
  const auto handlers = std::make_shared<int>();
  {
    asio::io_context brief;
    const auto unreached = [handlers](const std::exception_ptr&, const buffer&) { FAIL(); };
    future<buffer> granted = work.async_allocate(kib);
    granted.wait();
    async(std::move(granted), asio::bind_executor(brief, unreached));
    async(waiting_request(), asio::bind_executor(brief, unreached));
  }
  EXPECT_EQ(handlers.use_count(), 1);
  EXPECT_EQ(settled().waiters, 0);
  EXPECT_EQ(settled().live_bytes, hog.size());
}

TEST_F(asio_adapter, lets_futures_complete_while_the_context_is_destroyed) {
  const auto handlers = std::make_shared<int>();
  for (int round = 0; round < 200; ++round) {
    const gate begun;
    const gate held;
    work.submit([=](task&) { held.wait(); });
    asio::io_context brief;
    for (int i = 0; i < 50; ++i) {
      async(work.sync(), asio::bind_executor(brief, [handlers](const std::exception_ptr&) {}));
      if (i == 0)
        work.sync().then([=](future<void>) { begun.open(); });
    }
    held.open();
    begun.wait();
  }
  EXPECT_EQ(handlers.use_count(), 1);
}

TEST_F(asio_adapter, refuses_a_context_that_other_threads_may_not_wake) {
  bool handled = false;
  const auto wait_in = [&](asio::io_context& given) {
    async(work.sync(),
          asio::bind_executor(given, [&](const std::exception_ptr&) { handled = true; }));
    given.run();
  };
  asio::io_context unlocked{ASIO_CONCURRENCY_HINT_UNSAFE};
  EXPECT_ERROR(wait_in(unlocked), invalid_argument, "ASIO_CONCURRENCY_HINT_UNSAFE");
  EXPECT_FALSE(handled);
  asio::io_context single_threaded{1};
  wait_in(single_threaded);
  EXPECT_TRUE(handled);
}

} // namespace
} // namespace troupe::testing
