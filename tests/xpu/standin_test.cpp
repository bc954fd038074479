// That the stand-in's own checks can fail.

#include "tests/xpu/fixture.hpp"

namespace troupe::testing {
namespace {

class xpu_standin : public xpu_backend {
protected:
  void SetUp() override {
    install_xpus(generation::kl2);
    queue = hosts_stream();
    ASSERT_EQ(xpu_malloc(&memory, kib, XPU_MEM_MAIN) + xpu_event_create(&event), 0);
  }

  void TearDown() override { EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty()); }

  static void expect_report(const char* words) {
    EXPECT_THAT(sim::take_violations(), ::testing::ElementsAre(::testing::HasSubstr(words)));
  }

  XPUStream queue = nullptr;
  XPUEvent event = nullptr;
  void* memory = nullptr;
  bytes host = bytes(kib);
};

TEST_F(xpu_standin, a_copy_and_a_free_wait_for_no_stream) {
  sim::hold(queue);
  sim::xpu::launch_fill(queue, memory, 1, kib);
  EXPECT_EQ(xpu_memcpy(host.data(), memory, kib, XPU_DEVICE_TO_HOST), 0);
  EXPECT_NE(host, bytes(kib, 1));
  expect_report("nobody has waited for xpu_launch_async");
  sim::release(queue);
  EXPECT_EQ(xpu_free(memory), 0);
  expect_report("still in use");
}

TEST_F(xpu_standin, a_copy_must_name_its_direction_and_have_its_device_current) {
  EXPECT_EQ(xpu_memcpy(memory, host.data(), kib, XPU_DEVICE_TO_HOST), -707);
  expect_report("takes device memory for the host's");
  EXPECT_EQ(xpu_memcpy(host.data(), &host[1], 1, XPU_HOST_TO_DEVICE), -707);
  expect_report("not in the memory of device 0");
  ASSERT_EQ(xpu_set_device(1), 0);
  EXPECT_EQ(xpu_memcpy(memory, host.data(), kib, XPU_HOST_TO_DEVICE), -707);
  expect_report("not in the memory of device 1");
  EXPECT_EQ(xpu_free(memory), -707);
  expect_report("not in the memory of device 1");
}

TEST_F(xpu_standin, an_event_must_be_recorded_once_and_stay_on_its_device) {
  EXPECT_EQ(xpu_event_wait(event), 0);
  expect_report("never recorded");
  EXPECT_EQ(xpu_stream_wait_event(queue, event), -707);
  expect_report("never recorded");
  sim::hold(queue);
  EXPECT_EQ(xpu_event_record(event, queue) + xpu_event_record(event, queue), 0);
  expect_report("still pending");
  EXPECT_EQ(xpu_stream_wait_event(hosts_stream(1), event), -707);
  expect_report("belongs to another device");
}

TEST_F(xpu_standin, sizes_are_bounded) {
  EXPECT_EQ(xpu_malloc(&memory, 0, XPU_MEM_MAIN), -707);
  expect_report("size is zero");
  EXPECT_EQ(xpu_malloc(&memory, 4096 * mib + 1, XPU_MEM_MAIN), -705);
  EXPECT_EQ(xpu_malloc(&memory, 64 * mib, XPU_MEM_L3), -705);
  EXPECT_EQ(xpu_malloc(&memory, 64 * mib - 4 * kib, XPU_MEM_L3), 0);
  EXPECT_EQ(xpu_malloc(&memory, 1, XPU_MEM_L3), -705);
}

TEST_F(xpu_standin, the_first_generation_lacks_events_pinned_memory_and_peer_copies) {
  install_xpus(generation::kl1);
  ASSERT_EQ(xpu_set_device(0), 0);
  EXPECT_EQ(xpu_event_create(&event), -807);
  EXPECT_EQ(xpu_host_alloc(&memory, kib, 0), -706);
  EXPECT_EQ(xpu_memcpy_peer(0, memory, 1, memory, kib), -807);
}

} // namespace
} // namespace troupe::testing
