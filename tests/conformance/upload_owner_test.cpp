// Uploads of memory that an owner keeps valid.

#include "tests/conformance/conformance.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <span>

namespace troupe::testing {
namespace {

/// A file that holds each of its MiB's number, mapped so that any touch crashes until `open`.
class sealed_file {
public:
  explicit sealed_file(std::size_t size) {
    const int file = memfd_create("weights", MFD_CLOEXEC);
    for (std::size_t done = 0; done < size; done += mib) {
      const bytes part(std::min(mib, size - done), static_cast<std::uint8_t>(done / mib));
      EXPECT_EQ(::write(file, part.data(), part.size()), static_cast<ssize_t>(part.size()));
    }
    void* address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE, file, 0);
    EXPECT_NE(address, MAP_FAILED); // NOLINT(performance-no-int-to-ptr)
    close(file);
    data = {static_cast<std::uint8_t*>(address), size};
  }

  sealed_file(const sealed_file&) = delete;
  sealed_file& operator=(const sealed_file&) = delete;
  ~sealed_file() { munmap(data.data(), data.size()); }

  void open() const { EXPECT_EQ(mprotect(data.data(), data.size(), PROT_READ), 0); }

  std::span<std::uint8_t> data;
};

/// Keeps the stream's thread from the commands after it, where a `hold` would only keep the device.
mark stall(const stream& stalled, const gate& until) {
  return stalled.submit([until](task&) { until.wait(); });
}

/// Whether each MiB begins and ends with its number.
bool is_numbered(const bytes& seen) {
  for (std::size_t at = 0; at < seen.size(); at += mib)
    if (const auto number = static_cast<std::uint8_t>(at / mib);
        seen[at] != number || seen[std::min(at + mib, seen.size()) - 1] != number)
      return false;
  return !seen.empty();
}

TEST_P(conformance, an_upload_with_an_owner_reads_nothing_until_its_turn_and_then_lets_go) {
  for (const std::size_t size : {2 * mib + 1, 64 * mib + 1}) { // One is staged, and one is not.
    auto file = std::make_shared<sealed_file>(size);
    const std::weak_ptr<sealed_file> watched = file;
    const std::span<const std::uint8_t> source = file->data;
    buffer weights = s1.allocate(size);
    const gate turn;
    stall(s1, turn);
    const mark uploaded = s1.upload(weights, source, std::move(file));
    EXPECT_EQ(watched.use_count(), 1);
    EXPECT_EQ(s1.stats().staged_bytes, 0U);

    watched.lock()->open();
    turn.open();
    uploaded.sync().get();
    EXPECT_TRUE(watched.expired());
    EXPECT_TRUE(is_numbered(contents(s2, weights)));
  }
}

TEST_P(conformance, an_owner_goes_once_its_bytes_are_staged_although_the_device_is_busy) {
  if (!runs_ahead() || dev.place().kind == device_kind::xpu)
    GTEST_SKIP() << "its copies may wait for the stream";
  buffer weights = s1.allocate(mib);
  (void)dev.allocate_pinned(mib); // A driver may wait for the device to lock pages.
  auto source = std::make_shared<bytes>(mib, 9);
  const std::weak_ptr<bytes> watched = source;
  const std::span<const std::uint8_t> all{*source};
  const hold busy{s1};
  const mark uploaded = s1.upload(weights, all, std::move(source));
  s1.run([](task&) {});
  EXPECT_TRUE(watched.expired());
  EXPECT_FALSE(uploaded.finished());
  busy.release();
  EXPECT_EQ(contents(s1, weights), bytes(mib, 9));
}

TEST_P(conformance, a_file_far_larger_than_the_staging_and_the_pinned_limit_is_queued_at_once) {
  start({.pinned_limit = 4 * mib, .max_staging = mib});
  constexpr std::size_t size = 48 * mib;
  const auto file = std::make_shared<sealed_file>(size);
  buffer in_parts = s1.allocate(size);
  buffer whole = s1.allocate(size);
  const gate turn;
  stall(s1, turn);
  for (std::size_t at = 0; at < size; at += unit)
    s1.upload(write(in_parts, {at, unit}), file->data.subspan(at, unit), file);
  s1.upload(whole, file->data, file);
  EXPECT_EQ(dev.stats().pinned.peak_reserved_bytes, 0U);
  EXPECT_EQ(s1.stats().staged_bytes, 0U);

  file->open();
  turn.open();
  s1.sync().get();
  EXPECT_EQ(file.use_count(), 1);
  EXPECT_LE(dev.stats().pinned.peak_reserved_bytes, 4 * mib);
  EXPECT_TRUE(is_numbered(contents(s2, in_parts)));
  EXPECT_TRUE(is_numbered(contents(s2, whole)));
}

// NOLINTBEGIN(bugprone-use-after-move)

TEST_P(conformance, an_upload_that_is_refused_leaves_its_owner_with_the_caller) {
  start({.max_backlog = 1});
  auto file = std::make_shared<sealed_file>(kib);
  const std::span<const std::uint8_t> source = file->data;
  buffer small = s1.allocate(kib - 1);
  buffer fitting = s1.allocate(kib);
  EXPECT_ERROR(s1.upload(small, source, std::move(file)), invalid_argument, "do not fit");
  EXPECT_ERROR(s1.upload(fitting, source, std::shared_ptr<int>{}), invalid_argument, "is empty");
  const gate turn;
  stall(s1, turn);
  EXPECT_ERROR(s1.upload(fitting, source, std::move(file)), queue_full, "");
  EXPECT_EQ(file.use_count(), 1);
  turn.open();
}

// NOLINTEND(bugprone-use-after-move)

TEST_P(conformance, an_upload_that_is_skipped_lets_go_of_its_owner_unread) {
  const auto file = std::make_shared<sealed_file>(kib);
  buffer weights = s1.allocate(unit);
  s1.submit([](task&) { throw std::runtime_error{"bad header"}; }, overwrite(weights));
  EXPECT_ERROR(s1.upload(weights, file->data, file).sync().get(), dependency_failed, "bad header");
  EXPECT_EQ(file.use_count(), 1);
}

} // namespace
} // namespace troupe::testing
