// Where saved copies go, and disks that are slow, full or failing.

#include "tests/paging/paging.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstring>
#include <set>

namespace troupe::testing {
namespace {

/// The files without a name that `action` opens.
std::vector<std::filesystem::path> opened_by(const std::function<void()>& action) {
  const std::vector<std::filesystem::path> before = unlinked_files();
  action();
  std::vector<std::filesystem::path> after = unlinked_files();
  for (const std::filesystem::path& each : before)
    std::erase(after, each);
  return after;
}

TEST_P(paging, the_spill_file_is_private_has_no_name_and_goes_with_the_runtime) {
  start(1, {.host_limit = 0});
  const auto spilled = opened_by([&] { changed("model", 1).all.evict().get(); });
  ASSERT_EQ(spilled.size(), 1U);
  struct stat facts {};
  ASSERT_EQ(stat(spilled[0].c_str(), &facts), 0);
  EXPECT_EQ(facts.st_mode & 07777U, 0600U);
  EXPECT_EQ(std::filesystem::read_symlink(spilled[0]).parent_path(), folder);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  stop();
  EXPECT_THAT(unlinked_files(), ::testing::Not(::testing::Contains(spilled[0])));
}

TEST_P(paging, the_default_spill_file_is_not_in_memory) {
  const auto in_memory = [](const char* path) {
    struct statfs facts {};
    return statfs(path, &facts) == 0 && facts.f_type == TMPFS_MAGIC;
  };
  if (!in_memory("/dev/shm") || in_memory("/var/tmp"))
    GTEST_SKIP() << "it takes /dev/shm in memory and /var/tmp on a disk";
  const std::string usual = std::filesystem::temp_directory_path();
  setenv("TMPDIR", "/dev/shm", 1);
  dev = rt.emplace(config{.host_limit = 0}).device(std::get<0>(GetParam()));
  s1 = dev.make_stream();
  const auto spilled = opened_by([&] { changed("model", 1).all.evict().get(); });
  EXPECT_EQ(spilled.size(), 1U);
  EXPECT_FALSE(spilled.empty() || in_memory(spilled[0].c_str()));
  rt.reset();
  setenv("TMPDIR", usual.c_str(), 1);
}

TEST_P(paging, a_spill_directory_that_is_missing_fails_the_save_by_name) {
  start(1, {.host_limit = 0, .spill_directory = folder / "absent"});
  const model weights = changed("model", 1);
  EXPECT_ERROR(weights.all.evict().get(), io_failed, "absent");
  EXPECT_TRUE(weights.resident());
  std::filesystem::create_directory(folder / "absent");
  EXPECT_EQ(weights.all.evict().get(), unit);
  EXPECT_TRUE(has_pattern(weights.data, 1));
}

TEST_P(paging, a_gpu_saves_to_the_host_up_to_its_limit_and_the_rest_goes_to_disk) {
  start(1, {.host_limit = 2 * unit});
  std::vector<model> models;
  for (unsigned seed = 0; seed < 3; ++seed) {
    models.emplace_back(changed("model", seed)).all.evict().get();
    const std::size_t on_host = on_cpu() ? 0 : std::min(seed + 1, 2U) * unit;
    EXPECT_EQ(dev.stats().paging.host_bytes, on_host);
    EXPECT_EQ(dev.stats().paging.spilled_bytes, (seed + 1) * unit - on_host);
    EXPECT_EQ(file_calls::bytes_written(), (seed + 1) * unit - on_host);
  }
  for (unsigned seed = 0; seed < 3; ++seed)
    EXPECT_TRUE(has_pattern(models[seed].data, seed));
}

TEST_P(paging, a_restore_reads_forwards_whatever_the_order_of_the_saves) {
  start(4, {.host_limit = 0});
  const region all = dev.make_region("model");
  std::vector<buffer> layers;
  for (unsigned seed = 0; seed < 4; ++seed)
    s1.upload(layers.emplace_back(all.allocate(unit)), pattern(seed)).sync().get();
  {
    std::vector<buffer> taken; // Each evicts one layer, the last first.
    taken.reserve(layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i)
      taken.push_back(s2.async_allocate(unit).get());
  }
  all.restore().get();
  EXPECT_THAT(file_calls::read_offsets(), ::testing::ElementsAre(0, unit, 2 * unit, 3 * unit));
  for (unsigned seed = 0; seed < 4; ++seed)
    EXPECT_TRUE(has_pattern(layers[seed], seed));
}

TEST_P(gpu_paging, saves_go_to_disk_when_the_program_has_taken_the_pinned_memory) {
  start(8, {.pinned_limit = 64 * mib});
  const region all = dev.make_region("model");
  buffer weights = all.allocate(8 * unit);
  s1.fill(weights, 1).sync().get();
  buffer taken = dev.allocate_pinned(52 * mib);
  EXPECT_EQ(all.evict().get(), 8 * unit);
  EXPECT_GT(dev.stats().paging.spilled_bytes, 0U);
  taken = {};
  EXPECT_EQ(contents(s1, weights), bytes(8 * unit, 1));
}

TEST_P(paging, whoever_wanted_the_room_is_told_that_the_disk_is_full) {
  start(1, {.host_limit = 0});
  const model next = on_file("next", 2);
  const model weights = changed("model", 1);
  const sparse_buffer cache = s1.allocate_sparse(unit);
  file_calls::leave_room(unit / 2);
  EXPECT_ERROR(weights.all.evict().get(), io_failed, "No space left");
  EXPECT_ERROR(contents(s2, next.data), io_failed, "No space left");
  EXPECT_ERROR(next.all.restore().get(), io_failed, "No space left");
  EXPECT_ERROR(next.all.hold().get(), io_failed, "No space left");
  EXPECT_ERROR(s2.async_allocate(unit).get(), io_failed, "No space left");
  EXPECT_ERROR(cache.commit({{0, unit}}).get(), io_failed, "No space left");
  EXPECT_TRUE(weights.resident());
  EXPECT_TRUE(has_pattern(weights.data, 1));
  EXPECT_EQ(dev.stats().paging.spilled_bytes, 0U);

  file_calls::leave_room(SIZE_MAX);
  EXPECT_TRUE(has_pattern(next.data, 2));
  EXPECT_TRUE(has_pattern(weights.data, 1));
}

TEST_P(paging, each_file_call_fails_in_turn_and_a_retry_gives_the_same_bytes) {
  std::set<std::string> struck;
  for (std::uint64_t after = 0;; ++after) {
    start(2, {.host_limit = 0});
    const model weights = changed("model", 1);
    const std::string path = file_of(pattern(2));
    buffer loaded;
    std::string complaint;
    file_calls::fail_any_call(EIO, after);
    try {
      loaded = weights.all.load(path);
      weights.all.evict().get();
      touch(s2, read(weights.data), read(loaded)).sync().get();
    } catch (const error& why) {
      complaint = why.what();
      EXPECT_EQ(why.code(), loaded ? errc::io_failed : errc::invalid_argument) << complaint;
      EXPECT_THAT(complaint, ::testing::HasSubstr(std::strerror(EIO)));
    }
    const std::string function = file_calls::take_struck_call();
    SCOPED_TRACE(function + ", after " + std::to_string(after) + " calls");
    if (function == "pwrite") { // A read that fails ahead of its command is simply made again.
      EXPECT_NE(complaint, "");
    }

    if (!loaded)
      loaded = weights.all.load(path);
    weights.all.evict().get();
    EXPECT_EQ(dev.stats().paging.mapped_bytes, 0U);
    EXPECT_EQ(dev.stats().paging.spilled_bytes, unit);
    EXPECT_TRUE(has_pattern(weights.data, 1));
    EXPECT_TRUE(has_pattern(loaded, 2));
    if (function.empty())
      break;
    struck.insert(function);
  }
  EXPECT_THAT(struck, ::testing::IsSupersetOf({"open", "fstat", "pread", "pwrite"}));
}

TEST_P(paging, short_and_interrupted_reads_and_writes_are_carried_on) {
  start(1, {.host_limit = 0});
  file_calls::trickle(100'003);
  const model saved = changed("saved", 1);
  EXPECT_TRUE(has_pattern(on_file("loaded", 2).data, 2));
  EXPECT_TRUE(has_pattern(saved.data, 1));
  EXPECT_EQ(file_calls::bytes_written(), unit);
}

TEST_P(paging, cycling_stays_within_the_host_limit_and_a_full_disk_loses_nothing) {
  start(2, {.host_limit = unit});
  std::vector<model> models;
  std::vector<bytes> expected;
  for (unsigned seed = 0; seed < 4; ++seed) {
    models.push_back(changed("model", seed));
    expected.push_back(pattern(seed));
  }
  for (std::uint8_t round = 0; round < 100; ++round) {
    for (std::size_t index = 0; index < 4; ++index) {
      const std::size_t at = round * std::size_t{20'011};
      s1.fill(write(models[index].data, {at, 1}), expected[index][at] = round).sync().get();
      ASSERT_LE(dev.stats().paging.host_bytes, unit);
    }
  }
  EXPECT_GE(dev.stats().paging.saved_bytes, 200 * unit);
  EXPECT_LE(dev.stats().pinned.peak_reserved_bytes, unit + 32 * mib);
  for (const std::filesystem::path& each : unlinked_files()) {
    if (std::filesystem::read_symlink(each).parent_path() == folder) {
      EXPECT_LE(std::filesystem::file_size(each), 8 * unit) << "its space should be reused";
    }
  }

  file_calls::leave_room(0);
  int refusals = 0;
  for (const model& each : models)
    refusals += fails_with(errc::io_failed, "No space", [&] { each.all.evict().get(); }) ? 1 : 0;
  EXPECT_GT(refusals, 0);
  file_calls::leave_room(SIZE_MAX);
  for (std::size_t index = 0; index < 4; ++index)
    EXPECT_EQ(contents(s1, models[index].data), expected[index]);
}

TEST_P(paging, a_disk_that_hangs_stalls_only_the_commands_that_need_it) {
  start(4, {.host_limit = 0});
  const model resident = changed("resident", 1);
  const model leaving = changed("leaving", 2);
  const model coming = on_file("coming", 3);
  const auto expect_others_served = [&] {
    EXPECT_TRUE(has_pattern(resident.data, 1));
    EXPECT_EQ(contents(s3, filled(s3, unit, 4)), bytes(unit, 4));
    EXPECT_TRUE(dev.make_stream().async_allocate(unit).get());
    EXPECT_EQ(coming.all.stats().bytes, unit);
  };

  const file_calls::stall reads{"pread"};
  const mark reader = touch(s2, read(coming.data));
  reads.await_caller();
  expect_others_served();
  EXPECT_FALSE(reader.finished());
  reads.release();
  reader.sync().get();

  const file_calls::stall writes{"pwrite"};
  future<std::size_t> evicted = leaving.all.evict();
  writes.await_caller();
  expect_others_served();
  EXPECT_FALSE(evicted.ready());
  writes.release();
  EXPECT_EQ(evicted.get(), unit);
}

TEST_P(paging, a_write_that_comes_during_a_save_is_not_lost) {
  start(1, {.host_limit = 0});
  model weights = changed("model", 1);
  const file_calls::stall writes{"pwrite"};
  future<std::size_t> evicted = weights.all.evict();
  writes.await_caller();
  bytes expected = pattern(1);
  s2.fill(write(weights.data, {7, 1}), ++expected[7]);
  flush();
  writes.release();
  evicted.get();
  weights.all.evict().get();
  EXPECT_EQ(contents(s1, weights.data), expected);
}

TEST_P(paging, bytes_move_ahead_of_the_command_that_needs_them) {
  start(2);
  const model first = on_file("first", 1);
  const model second = on_file("second", 2);
  const backlog before{s2};
  const gate computing;
  s2.submit([computing](task&, auto) { computing.wait(); }, read(first.data));
  const mark next = touch(s2, read(second.data));
  before.release();
  EXPECT_TRUE(eventually([&] { return second.resident(); }));
  EXPECT_FALSE(next.finished());
  computing.open();
}

TEST_P(paging, a_file_far_larger_than_the_staging_arrives_exactly_from_a_slow_disk) {
  constexpr std::size_t size = 20 * staging_bytes + 5;
  start(size / unit + 1);
  const buffer weights = dev.make_region("model").load(file_of(pattern(1, size)));
  file_calls::trickle(mib - 1);
  touch(s1, read(weights)).sync().get();
  EXPECT_LE(dev.stats().pinned.peak_reserved_bytes, 4 * staging_bytes);
  EXPECT_TRUE(has_pattern(weights, 1));
}

} // namespace
} // namespace troupe::testing
