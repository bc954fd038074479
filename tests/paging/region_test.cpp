// A region's buffers, and the commands that bring them in.

#include "tests/paging/paging.hpp"

#include <cstdio>
#include <fstream>

namespace troupe::testing {
namespace {

TEST_P(paging, regions_and_sparse_buffers_need_virtual_memory) {
  start(2, {.virtual_memory = false});
  EXPECT_ERROR(dev.make_region("model"), not_supported, "virtual memory");
  EXPECT_ERROR(s1.allocate_sparse(unit), not_supported, "virtual memory");
}

TEST_P(paging, an_empty_region_refuses_every_call) {
  const region none;
  EXPECT_FALSE(none || residency{});
  EXPECT_ERROR(none.name(), invalid_argument, "");
  EXPECT_ERROR(none.stats(), invalid_argument, "");
  EXPECT_ERROR(none.allocate(1), invalid_argument, "");
  EXPECT_ERROR(none.load(file_of(bytes(1))), invalid_argument, "");
  EXPECT_ERROR(none.allocator(), invalid_argument, "");
  EXPECT_ERROR(none.evict(), invalid_argument, "");
  EXPECT_ERROR(none.restore(), invalid_argument, "");
  EXPECT_ERROR(none.hold(), invalid_argument, "");
  EXPECT_ERROR(read(none), invalid_argument, "");
}

TEST_P(paging, a_region_has_a_name_of_bounded_length_and_its_copies_are_equal) {
  start(1);
  const region first = dev.make_region("llama");
  EXPECT_EQ(first.name(), "llama");
  EXPECT_TRUE(first == region{first});
  EXPECT_FALSE(first == dev.make_region("llama"));
  EXPECT_EQ(dev.make_region(std::string(256, 'n')).name().size(), 256U);
  EXPECT_ERROR(dev.make_region(std::string(257, 'n')), invalid_argument, "256");
}

TEST_P(paging, a_buffer_takes_addresses_now_and_zeros_at_its_first_use) {
  start(2);
  filled(s1, 2 * unit, 0xff).idle().get();
  const region all = dev.make_region("model");
  const buffer huge = all.allocate(100 * unit);
  const buffer table = all.allocate(unit + 3);
  EXPECT_NE(table.data(), nullptr);
  EXPECT_EQ(table.place(), dev.place());
  EXPECT_FALSE(table.stream());
  EXPECT_EQ(all.stats().bytes, 101 * unit + 3);
  EXPECT_EQ(all.stats().resident_bytes, 0U);
  EXPECT_EQ(dev.stats().paging.mapped_bytes, 0U);

  EXPECT_EQ(contents(s1, table), bytes(unit + 3, 0));
  EXPECT_EQ(all.stats().resident_bytes, unit + 3);
  EXPECT_EQ(dev.stats().paging.mapped_bytes, unit + page());
  EXPECT_EQ(dev.stats().live_bytes, unit + page());
}

TEST_P(paging, a_buffer_of_no_bytes_needs_no_room) {
  start(1);
  const buffer full = s1.allocate(unit);
  const region all = dev.make_region("model");
  const buffer nothing = all.allocate(0);
  const buffer empty_file = all.load(file_of({}));
  EXPECT_TRUE(nothing && empty_file);
  EXPECT_EQ(nothing.data(), nullptr);
  EXPECT_NO_THROW(touch(s1, read(nothing), read(empty_file), read(all)).sync().get());
}

TEST_P(paging, more_addresses_than_there_are_is_an_error) {
  start(1);
  const region all = dev.make_region("model");
  for (const std::size_t size : {SIZE_MAX, SIZE_MAX - unit, std::size_t{1} << 62U}) {
    EXPECT_ERROR(all.allocate(size), out_of_memory, "");
    EXPECT_ERROR(s1.allocate_sparse(size), out_of_memory, "");
  }
  EXPECT_EQ(contents(s1, all.allocate(kib)), bytes(kib, 0));
}

TEST_P(paging, the_cpu_asks_for_huge_pages) {
  if (!std::filesystem::exists("/sys/kernel/mm/transparent_hugepage"))
    GTEST_SKIP() << "this kernel has none";
  start(1);
  const region all = rt->device("cpu").make_region("model");
  const buffer weights = all.allocate(unit);
  all.restore().get();
  const auto address = reinterpret_cast<std::uintptr_t>(weights.data());
  EXPECT_EQ(address % (2 * mib), 0U);

  std::ifstream mappings{"/proc/self/smaps"};
  std::string line;
  for (bool is_own = false; std::getline(mappings, line);) {
    if (std::uintptr_t begin = 0, end = 0; std::sscanf(line.c_str(), "%lx-%lx", &begin, &end) == 2)
      is_own = begin <= address && address < end;
    else if (is_own && line.starts_with("VmFlags:"))
      break;
  }
  EXPECT_THAT(line, ::testing::HasSubstr(" hg"));
}

TEST_P(paging, a_command_brings_in_what_it_declares_and_no_more) {
  start(4);
  const region all = dev.make_region("model");
  const buffer first = all.load(file_of(pattern(1)));
  const buffer second = all.load(file_of(pattern(2)));
  EXPECT_EQ(file_calls::bytes_read(), 0U);
  EXPECT_TRUE(has_pattern(second, 2));
  EXPECT_EQ(all.stats().resident_bytes, unit);
  EXPECT_EQ(all.stats().loaded_bytes, unit);

  touch(s1, read(all)).sync().get();
  EXPECT_EQ(all.stats().resident_bytes, 2 * unit);
  EXPECT_EQ(all.stats().loaded_bytes, 2 * unit);
}

TEST_P(paging, every_kind_of_command_brings_its_buffers_in) {
  start(2);
  model from = on_file("from", 1);
  model to = changed("to", 2);
  const auto evicted = [&]() -> const stream& {
    from.all.evict().get();
    to.all.evict().get();
    return s2;
  };
  bytes expected = pattern(2);
  evicted().fill(write(to.data, {5, 1}), expected[5] = 9);
  evicted().upload(write(to.data, {6, 1}), bytes(1, expected[6] = 8));
  EXPECT_EQ(contents(evicted(), to.data), expected);
  evicted().copy(to.data, from.data);
  EXPECT_TRUE(has_pattern(to.data, 1));
  evicted().fill(to.data, 0);
  evicted().run(copy_bytes, read(from.data), write(to.data));
  EXPECT_TRUE(has_pattern(to.data, 1));
}

TEST_P(paging, small_buffers_share_a_page_and_keep_their_own_bytes) {
  start(1);
  const region all = dev.make_region("model");
  std::vector<buffer> small;
  for (unsigned index = 0; index < 12; ++index) {
    const bytes own = pattern(index, 1000 + index);
    small.push_back(index % 2 == 0 ? all.load(file_of(own)) : all.allocate(own.size()));
    if (index % 2 != 0)
      s1.upload(small.back(), own);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(small.back().data()) % 256, 0U);
    EXPECT_TRUE(has_pattern(small.back(), index));
    if (index % 3 == 0)
      all.evict().get();
  }
  for (unsigned index = 0; index < small.size(); ++index)
    EXPECT_TRUE(has_pattern(small[index], index)) << index;
  EXPECT_EQ(dev.stats().paging.mapped_bytes, page());
}

TEST_P(paging, a_small_buffer_is_zeros_where_a_dropped_one_lay) {
  start(1);
  const region all = dev.make_region("model");
  const buffer neighbour = all.allocate(kib);
  for (int round = 0; round < 4; ++round) {
    buffer next = all.allocate(page() / 4);
    EXPECT_EQ(contents(s1, next), bytes(next.size(), 0));
    s1.fill(next, 7).sync().get();
  }
}

TEST_P(paging, an_access_to_a_region_is_ordered_with_those_to_its_buffers) {
  start(2);
  model weights = changed("model", 1);
  buffer out = s1.allocate(unit);
  const hold held{s1};
  s1.fill(weights.data, 2);
  const auto engine = [raw = weights.data.data()](task& t, view<const std::byte> whole,
                                                  view<std::byte> to) {
    EXPECT_TRUE(whole.empty());
    launch_copy(t, to.data(), raw, to.size());
  };
  const mark reader = s2.submit(engine, read(weights.all), overwrite(out));
  const mark writer = s3.fill(weights.data, 3);
  flush();
  EXPECT_FALSE(reader.finished() || writer.finished());
  held.release();
  EXPECT_EQ(contents(s1, out), bytes(unit, 2));
  EXPECT_EQ(contents(s1, weights.data), bytes(unit, 3));
}

TEST_P(paging, a_failed_write_spreads_between_a_buffer_and_its_region) {
  start(2);
  model weights = changed("model", 1);
  buffer other = weights.all.allocate(unit);
  const auto fail = [&](const access& declared) {
    const mark failed =
        s1.submit([](task&) { throw std::runtime_error{"boom"}; }, std::span{&declared, 1});
    EXPECT_ERROR(failed.sync().get(), task_failed, "boom");
  };

  fail(write(weights.data));
  EXPECT_ERROR(touch(s2, read(weights.all)).sync().get(), dependency_failed, "boom");
  EXPECT_NO_THROW(contents(s2, other));
  weights.all.evict().get();
  EXPECT_ERROR(contents(s2, weights.data), dependency_failed, "boom");
  s2.fill(weights.data, 1);
  EXPECT_NO_THROW(touch(s2, read(weights.all)).sync().get());

  fail(write(weights.all));
  EXPECT_ERROR(contents(s2, other), dependency_failed, "boom");
  s2.fill(other, 2);
  EXPECT_EQ(contents(s2, other), bytes(unit, 2));
  EXPECT_ERROR(contents(s2, weights.data), dependency_failed, "boom");
  touch(s2, overwrite(weights.all));
  EXPECT_NO_THROW(contents(s2, weights.data));
}

TEST_P(paging, an_engine_allocates_by_pointer_and_finds_its_bytes_after_an_eviction) {
  start(3);
  const region all = dev.make_region("engine");
  const allocator memory = all.allocator();
  EXPECT_EQ(memory.allocate(0), nullptr);
  void* const early = memory.allocate(unit);
  EXPECT_EQ(all.stats().resident_bytes, 0U);

  void* late = nullptr;
  const auto set_up = [&](task& t, view<std::byte>) {
    launch_fill(t, early, 1, unit);
    launch_fill(t, late = memory.allocate(unit), 2, unit);
  };
  s1.submit(set_up, write(all)).sync().get();
  EXPECT_EQ(all.evict().get(), 2 * unit);

  buffer out = s1.allocate(unit);
  for (const int expected : {1, 2}) {
    s2.submit([from = expected == 1 ? early : late](
                  task& t, auto, view<std::byte> to) { launch_copy(t, to.data(), from, unit); },
              read(all), overwrite(out));
    EXPECT_EQ(contents(s1, out), bytes(unit, static_cast<std::uint8_t>(expected)));
  }
}

TEST_P(paging, a_pointer_is_freed_once_the_commands_on_its_region_have_finished) {
  start(1);
  const region all = dev.make_region("engine");
  void* const raw = all.allocator().allocate(unit);
  const hold held{s1};
  const mark last = s1.submit([raw](task& t, auto) { launch_fill(t, raw, 1, unit); }, write(all));
  all.allocator().deallocate(raw);
  flush();
  held.release();
  last.sync().get();
  EXPECT_TRUE(eventually([&] { return all.stats().bytes + dev.stats().paging.mapped_bytes == 0; }));
  EXPECT_EQ(all.stats().saved_bytes, 0U);
}

TEST_P(paging, adapters_that_need_a_stream_refuse_a_regions_allocator) {
  start(1);
  EXPECT_ERROR(host_resource{dev.make_region("engine").allocator()}, invalid_argument, "");
}

TEST_P(gpu_paging, a_copy_between_the_host_and_a_gpu_pages_on_both) {
  start(1);
  const region on_host = rt->device("cpu").make_region("host");
  const buffer source = on_host.load(file_of(pattern(1)));
  buffer back = on_host.allocate(unit);
  model here = changed("device", 2);
  here.all.evict().get();
  s1.copy(here.data, source);
  here.all.evict();
  s2.copy(back, here.data);
  EXPECT_EQ(on_host.evict().get(), unit);
  EXPECT_EQ(contents(rt->device("cpu").default_stream(), back), pattern(1));
}

TEST_P(gpu_paging, either_gpu_copies_between_their_regions) {
  start(1);
  if (rt->devices().size() < 3)
    GTEST_SKIP() << "there is one GPU";
  const stream far = rt->device("cuda:1").make_stream();
  const region there = far.device().make_region("there");
  buffer copied = there.allocate(unit);
  unsigned seed = 0;
  for (const stream& copier : {s1, far}) {
    const model here = changed("here", ++seed);
    here.all.evict();
    copier.copy(copied, here.data);
    EXPECT_EQ(there.evict().get(), unit);
    EXPECT_EQ(contents(far, copied), pattern(seed));
  }
}

TEST_P(gpu_paging, a_graph_replays_across_evictions_and_its_output_is_saved) {
  start(2);
  model from = changed("from", 1);
  model to = changed("to", 0);
  from.all.evict().get();
  const graph step = s1.capture({}, copy_bytes, read(from.data), overwrite(to.data)).get();
  for (unsigned round = 1; round < 4; ++round) {
    s1.upload(from.data, pattern(round));
    buffer intruder = s1.async_allocate(2 * unit).get();
    s1.fill(intruder, 0xee);
    intruder = {};
    EXPECT_FALSE(from.resident() || to.resident());
    s2.launch(step);
    EXPECT_EQ(to.all.evict().get(), unit);
    EXPECT_TRUE(has_pattern(to.data, round));
  }
}

TEST_P(gpu_paging, a_graph_may_declare_a_whole_region_and_keeps_it) {
  start(2);
  buffer out = s1.allocate(unit);
  graph step;
  {
    const model weights = changed("model", 1);
    const auto engine = [raw = weights.data.data()](task& t, auto, auto, view<std::byte> to) {
      launch_copy(t, to.data(), raw, to.size());
    };
    step = s1.capture({}, engine, read(weights.all), read(weights.data), overwrite(out)).get();
    EXPECT_EQ(weights.all.evict().get(), unit);
  }
  s2.launch(step);
  EXPECT_TRUE(has_pattern(out, 1));
}

} // namespace
} // namespace troupe::testing
