#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

TEST_P(conformance, ranges_shape_uploads_copies_fills_and_downloads) {
  buffer numbers = s1.allocate(6 * sizeof(int));
  s1.upload(numbers, std::array{1, 2, 3, 4, 5, 6});
  s2.upload(write<int>(numbers, {1, 2}), std::vector{20, 30});
  s1.copy(write<int>(numbers, {4}), read<int>(numbers, {1, 2}));
  s2.fill(write<int>(numbers, {3, 1}), 0);
  EXPECT_THAT(s1.download<int>(numbers).get(), ElementsAre(1, 20, 30, 0, 20, 30));
  EXPECT_THAT(s2.download(read<int>(numbers, {2, 2})).get(), ElementsAre(30, 0));
}

TEST_P(conformance, a_transfer_too_large_to_stage_arrives_whole) {
  bytes source(64 * mib + 1, 1);
  source.back() = 2;
  buffer data = s1.allocate(source.size());
  s1.upload(data, source);
  EXPECT_TRUE(contents(s2, data) == source);
  EXPECT_EQ(dev.stats().pinned.peak_reserved_bytes, 0U);
}

TEST_P(conformance, bad_transfers_are_refused_and_queue_nothing) {
  buffer small = s1.allocate(10);
  buffer large = s1.allocate(20);
  const hold held{s1};
  EXPECT_ERROR(s1.upload(small, bytes(11)), invalid_argument, "11 bytes do not fit");
  EXPECT_ERROR(s1.copy(small, large), invalid_argument, "destination of 10 bytes");
  EXPECT_ERROR(s1.copy(write(large, {5}), read(large, {0, 6})), invalid_argument, "overlap");
  EXPECT_ERROR(s1.fill(read(small), 0), invalid_argument, "destination must be");
  EXPECT_ERROR(s1.copy(write(large), overwrite(small)), invalid_argument, "source must be");
  EXPECT_ERROR(s1.download<int>(small), invalid_argument, "4-byte elements");
  EXPECT_ERROR(read(small, {4, 7}), invalid_argument, "outside a buffer of 10");
  EXPECT_ERROR(read(small, {11}), invalid_argument, "outside");
  EXPECT_ERROR(read(buffer{}), invalid_argument, "empty buffer");
  EXPECT_TRUE(small.idle().ready() && large.idle().ready());
}

TEST_P(conformance, runtimes_do_not_mix) {
  const runtime other;
  const stream foreign = other.device().make_stream();
  buffer data = foreign.allocate(kib);
  EXPECT_ERROR(s1.upload(data, bytes(kib)), invalid_argument, "another runtime");
  EXPECT_ERROR(s1.wait(foreign.fill(data, 1)), invalid_argument, "another runtime");
}

TEST_P(conformance, a_cancelled_or_dropped_download_still_cleans_up) {
  const buffer data = filled(s1, kib, 1);
  const hold held{s1};
  future<bytes> cancelled = s1.download<std::uint8_t>(data);
  (void)s1.download(data);
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_FALSE(cancelled.cancel());
  EXPECT_ERROR(cancelled.get(), cancelled, "");
  held.release();
  EXPECT_EQ(contents(s1, data), bytes(kib, 1));
  EXPECT_EQ(dev.stats().pinned.live_bytes, 0U);
}

} // namespace
} // namespace troupe::testing
