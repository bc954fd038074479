// The XDNN context, and the L3 that it is lent.

#include "troupe/xpu.hpp"

#include "tests/xpu/fixture.hpp"

namespace troupe::testing {
namespace {

/// What a task finds in its context.
struct context_seen {
  explicit context_seen(const stream& on) {
    on.run([this](task& t) {
      context = xpu::context(t);
      bound_to = context->xpu_stream;
      l3 = context->_l3_mgr.get_ptr();
      l3_bytes = context->_l3_mgr.get_size();
      EXPECT_EQ(bound_to, xpu::stream(t));
      if (l3 != nullptr)
        launch_fill(t, l3, 1, l3_bytes);
    });
  }

  baidu::xpu::api::Context* context = nullptr;
  XPUStream bound_to = nullptr;
  void* l3 = nullptr;
  std::size_t l3_bytes = 0;
};

TEST_P(each_xpu, each_stream_has_one_context_until_it_closes) {
  const device card = start(GetParam()).device("xpu:1");
  stream first = card.make_stream();
  const stream second = card.make_stream();
  const context_seen seen{first};
  EXPECT_EQ(seen.bound_to, first.native());
  EXPECT_EQ(seen.l3, nullptr);
  EXPECT_EQ(context_seen{first}.context, seen.context);
  EXPECT_NE(context_seen{second}.context, seen.context);
  const std::size_t both = sim::in_use(1).device_bytes;
  first.close().get();
  EXPECT_EQ(2 * sim::in_use(1).device_bytes, both);
}

TEST_F(xpu_backend, a_context_follows_a_rebind) {
  stream moved = open(generation::kl2).make_stream();
  moved.set_fast_memory(2 * mib, {.library_bytes = mib}).get();
  const context_seen before{moved};
  XPUStream native = hosts_stream();
  moved.rebind(native).get();
  const context_seen after{moved};
  EXPECT_EQ(after.context, before.context);
  EXPECT_EQ(after.bound_to, native);
  moved.run([&](task& t) { EXPECT_EQ(after.l3_bytes, t.library_memory().size()); });
  moved.close().get();
  EXPECT_EQ(xpu_stream_destroy(native), 0);
}

TEST_P(each_xpu, a_context_has_its_share_of_l3_as_that_changes) {
  const stream queue = open(GetParam()).make_stream();
  for (const std::size_t share : {mib, 3 * mib, std::size_t{0}, 2 * mib}) {
    const std::size_t whole = 2 * share;
    EXPECT_EQ(queue.set_fast_memory(whole, {.library_bytes = share}).get(), whole);
    const context_seen seen{queue};
    EXPECT_EQ(seen.l3_bytes, share);
    EXPECT_EQ(sim::xpu::is_l3(seen.l3), share != 0);
  }
  EXPECT_EQ(sim::xpu::l3_in_use(0), 4 * mib);
}

TEST_F(xpu_backend, asking_again_keeps_what_a_kernel_has_taken_of_the_l3) {
  const stream queue = open(generation::kl2).make_stream();
  queue.set_fast_memory(mib, {.library_bytes = mib});
  queue.run([](task& t) {
    xpu::context(t)->_l3_mgr.take(kib);
    EXPECT_EQ(xpu::context(t)->_l3_mgr.get_size(), mib - kib);
  });
}

TEST_F(xpu_backend, the_callers_l3_is_used_and_never_freed) {
  const device card = open(generation::kl2);
  const stream queue = card.make_stream();
  void* callers = nullptr;
  ASSERT_EQ(xpu_set_device(0) + xpu_malloc(&callers, mib, XPU_MEM_L3), 0);
  queue.set_fast_memory(mib, {.library_bytes = mib});
  EXPECT_NE(context_seen{queue}.l3, callers);
  queue.set_fast_memory(card.wrap(callers, mib), {.library_bytes = mib});
  EXPECT_EQ(context_seen{queue}.l3, callers);
  queue.set_fast_memory(mib, {.library_bytes = mib});
  EXPECT_NE(context_seen{queue}.l3, callers);
  rt.reset();
  EXPECT_EQ(sim::xpu::l3_in_use(0), mib);
  EXPECT_EQ(xpu_free(callers), 0);
}

TEST_F(xpu_backend, a_context_has_no_l3_once_another_program_holds_it_all) {
  const device card = open(generation::kl2, {.log_level = log_level::off});
  const stream queue = card.make_stream();
  const std::size_t all = card.properties().fast_memory_bytes;
  void* others = nullptr;
  ASSERT_EQ(xpu_set_device(0) + xpu_malloc(&others, all, XPU_MEM_L3), 0);
  EXPECT_EQ(queue.set_fast_memory(mib, {.library_bytes = mib}).get(), 0U);
  EXPECT_EQ(context_seen{queue}.l3, nullptr);
  EXPECT_EQ(xpu_free(others), 0);
  EXPECT_EQ(queue.set_fast_memory(all).get(), all);
}

TEST_F(xpu_backend, a_context_that_cannot_be_made_fails_only_its_task) {
  const stream queue = open(generation::kl2).make_stream();
  fail_every_attempt("xpu_malloc", sim::xpu::out_of_memory);
  EXPECT_ERROR(context_seen{queue}, driver_failed, "create_context");
  EXPECT_NE(context_seen{queue}.context, nullptr);
  EXPECT_ERROR(context_seen{rt->device("cpu").make_stream()}, not_supported, "runs on cpu");
}

} // namespace
} // namespace troupe::testing
