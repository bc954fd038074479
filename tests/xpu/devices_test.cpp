// Finding cards, choosing one, and its memory.

#include "tests/doubles/sim/range.hpp"
#include "tests/xpu/fixture.hpp"

#include <dlfcn.h>

#include <cstdlib>

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::size_t gib = 1024 * mib;

int current_xpu() {
  int device = -1;
  EXPECT_EQ(xpu_current_device(&device), 0);
  return device;
}

std::vector<int> xpus_of(const runtime& listing) {
  std::vector<int> indices;
  for (const place where : listing.devices())
    if (where.kind == device_kind::xpu)
      indices.push_back(where.index);
  return indices;
}

TEST_P(each_xpu, reports_its_generation_versions_and_memory) {
  const std::array<device_properties, 3> cards{{{.name = "Kunlun K200",
                                                 .fast_memory_bytes = 16'773'120,
                                                 .compute_major = 1,
                                                 .driver_version = 4310,
                                                 .runtime_version = 4330,
                                                 .multiprocessors = 4},
                                                {.name = "Kunlun R200",
                                                 .fast_memory_bytes = 67'104'768,
                                                 .compute_major = 2,
                                                 .driver_version = 4310,
                                                 .runtime_version = 4330,
                                                 .multiprocessors = 8},
                                                {.name = "Kunlun model 300",
                                                 .fast_memory_bytes = 96 * mib,
                                                 .compute_major = 3,
                                                 .driver_version = 5020,
                                                 .runtime_version = 5000,
                                                 .multiprocessors = 12}}};
  const device_properties& expected = cards.at(static_cast<std::size_t>(GetParam()));
  const device card = open(GetParam(), {}, {.memory_bytes = 8 * gib});
  const device_properties found = card.properties();
  EXPECT_EQ(found.name, expected.name);
  EXPECT_EQ(found.memory_bytes, 8 * gib);
  EXPECT_EQ(found.fast_memory_bytes, expected.fast_memory_bytes);
  EXPECT_EQ(found.compute_major, expected.compute_major);
  EXPECT_EQ(found.driver_version, expected.driver_version);
  EXPECT_EQ(found.runtime_version, expected.runtime_version);
  EXPECT_EQ(found.multiprocessors, expected.multiprocessors);
  EXPECT_FALSE(found.virtual_memory);
  EXPECT_ERROR(card.make_graph_pool(), not_supported, "xpu:0");
}

TEST_F(xpu_backend, lists_the_cards_without_touching_them_and_names_their_range) {
  const runtime& started = start(generation::kl2, {}, {.device_count = 3});
  EXPECT_THAT(xpus_of(started), ElementsAre(0, 1, 2));
  EXPECT_ERROR(started.device("xpu:3"), no_such_device, "numbered from 0 to 2, and this is 3");
  EXPECT_ERROR(started.device("xpu:64"), no_such_device, "numbered from 0 to 2");
  (void)started.device("xpu:1").allocate(kib);
  EXPECT_FALSE(sim::in_use(0).touched || sim::in_use(2).touched);
}

TEST_F(xpu_backend, the_environment_selects_cards) {
  setenv("TROUPE_DEVICES", "xpu:2,0", 1);
  const config selected = config::from_env();
  unsetenv("TROUPE_DEVICES");
  const runtime& started = start(generation::kl2, selected, {.device_count = 3});
  EXPECT_THAT(xpus_of(started), ElementsAre(0, 2));
  EXPECT_EQ(started.device().place(), place::parse("xpu:2"));
  EXPECT_ERROR(started.device("xpu:1"), no_such_device, "selected are xpu:2, xpu:0");
}

TEST_F(xpu_backend, says_why_there_is_no_card) {
  setenv("XPU_VISIBLE_DEVICES", " ", 1);
  EXPECT_ERROR(open(generation::kl2), no_such_device, "XPU_VISIBLE_DEVICES is blank");
  unsetenv("XPU_VISIBLE_DEVICES");
  EXPECT_ERROR(open(generation::kl2, {}, {.device_count = 0}), no_such_device, "shows no XPU");
  EXPECT_ERROR(open(generation::kl2, {}, {.driver_version = 0}), no_such_device,
               "XPUERR_NODEV (-703)");
  EXPECT_ERROR(runtime{{.xpu_library = "/absent/libxpurt.so"}}.device("xpu"), no_such_device,
               "/absent/libxpurt.so");
  EXPECT_ERROR(runtime{{.xpu_library = "libm.so.6"}}.device("xpu"), no_such_device,
               "has no function xpu_device_count");
}

TEST_F(xpu_backend, the_library_that_the_process_has_loaded_is_found) {
  install_xpus(generation::kl2);
  EXPECT_EQ(rt.emplace().device("xpu").properties().compute_major, 2);
}

TEST_P(each_xpu, is_current_in_a_task_and_leaves_the_callers_choice_alone) {
  const stream queue = start(GetParam()).device("xpu:1").make_stream();
  const auto check = [](task& t) {
    EXPECT_EQ(current_xpu(), 1);
    EXPECT_EQ(t.place(), place::parse("xpu:1"));
    EXPECT_EQ(xpu_set_device(0), 0);
  };
  queue.submit(check);
  queue.submit(check);
  for (const int callers : {0, 1, 64, 65}) { // The last two are simulators.
    ASSERT_EQ(xpu_set_device(callers), 0);
    queue.run(check);
    EXPECT_EQ(current_xpu(), callers);
  }
}

TEST_P(each_xpu, counts_its_own_memory_against_its_own_limit) {
  const device first = open(GetParam(), {.limit = 4 * mib, .limits = {{"xpu:1", 8 * mib}}});
  const device second = rt->device("xpu:1");
  const buffer here = first.allocate(3 * mib);
  const buffer there = second.allocate(6 * mib);
  EXPECT_EQ(first.stats().limit_bytes, 4 * mib);
  EXPECT_EQ(second.stats().limit_bytes, 8 * mib);
  EXPECT_EQ(first.stats().reserved_bytes, sim::in_use(0).device_bytes);
  EXPECT_EQ(second.stats().reserved_bytes, sim::in_use(1).device_bytes);
  EXPECT_EQ(second.stats().reserved_bytes, 6 * mib);

  const std::uint64_t calls = sim::calls("xpu_malloc");
  EXPECT_ERROR(first.allocate(2 * mib), out_of_memory, "xpu:0");
  EXPECT_ERROR(first.allocate(SIZE_MAX - 2 * mib), out_of_memory, "more than the limit");
  EXPECT_EQ(first.allocate(0).place(), first.place());
  EXPECT_EQ(sim::calls("xpu_malloc"), calls);
}

TEST_F(xpu_backend, odd_sizes_keep_the_granule_of_64_bytes) {
  const device card = open(generation::kl2);
  std::vector<buffer> kept;
  for (const std::size_t size : {1U, 63U, 65U, 1U})
    EXPECT_EQ(sim::address_of(kept.emplace_back(card.allocate(size)).data()) % 64, 0U);
}

TEST_P(each_xpu, exhaustion_is_kept_apart_from_other_errors) {
  const device card = open(GetParam(), {.limit = gib}, {.memory_bytes = 8 * mib});
  EXPECT_FALSE(card.try_allocate(10 * mib));
  EXPECT_ERROR(card.allocate(10 * mib), out_of_memory, "xpu_malloc: XPUERR_NOMEM (-705)");
  sim::fail_call("xpu_malloc", 716);
  EXPECT_ERROR(card.try_allocate(mib), driver_failed, "XPUERR_BUSY (-716)");
  EXPECT_TRUE(card.allocate(8 * mib));
}

TEST_F(xpu_backend, a_status_means_the_same_with_either_sign) {
  const device card = open(generation::kl3, {.log_level = log_level::off});
  sim::fail_call("xpu_malloc", -802);
  EXPECT_ERROR(card.allocate(mib), device_lost, "XPUERR_HWEXCEPTION (802)");
}

TEST_P(each_xpu, a_buffer_may_be_larger_than_4_gib) {
  const stream queue = open(GetParam()).make_stream();
  buffer large = queue.allocate(5 * gib + 3);
  queue.fill(write(large, {5 * gib - kib}), 7);
  EXPECT_EQ(queue.download(read<std::uint8_t>(large, {5 * gib - 5})).get(), bytes(8, 7));
}

TEST_F(xpu_backend, memory_that_no_single_bank_has_room_for_spans_them) {
  const device card = open(generation::kl2);
  sim::fail_call("xpu_malloc", sim::xpu::out_of_memory);
  EXPECT_TRUE(card.allocate(3 * gib));
  EXPECT_EQ(card.stats().driver_calls, 1U);
}

TEST_F(xpu_backend, a_free_that_fails_is_logged) {
  std::string logged;
  const device card =
      open(generation::kl2, {.log_sink = [&](log_level, std::string_view line) { logged = line; }});
  void* const address = card.allocate(4 * mib).data();
  sim::fail_call("xpu_free", 707);
  card.trim().get();
  rt.reset();
  EXPECT_THAT(logged, ::testing::HasSubstr("xpu_free: XPUERR_INVALID_PARAM"));
  EXPECT_EQ(xpu_set_device(0) + xpu_free(address), 0);
}

TEST_P(each_xpu, pins_host_memory_if_it_can) {
  const buffer pinned = open(GetParam()).allocate_pinned(kib);
  EXPECT_EQ(sim::in_use(0).pinned_bytes != 0, GetParam() != generation::kl1);
}

TEST_P(each_xpu, only_xre_5_has_the_optional_functions) {
  void* library = dlopen(install_xpus(GetParam()).c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr);
  for (const char* name : {"xpu_memcpy_async", "xpu_event_query"})
    EXPECT_EQ(dlsym(library, name) != nullptr, GetParam() == generation::kl3) << name;
}

INSTANTIATE_TEST_SUITE_P(on, each_xpu,
                         ::testing::Values(generation::kl1, generation::kl2, generation::kl3),
                         [](const auto& run) { return "kl" + std::to_string(run.index + 1); });

} // namespace
} // namespace troupe::testing
