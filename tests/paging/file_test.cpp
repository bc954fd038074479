// The files that buffers are loaded from.

#include "tests/paging/paging.hpp"

#include <sys/stat.h>

#include <fstream>

namespace troupe::testing {
namespace {

void rewrite(const std::string& path, const bytes& contents) {
  std::fstream{path}.write(reinterpret_cast<const char*>(contents.data()), std::ssize(contents));
}

TEST_P(paging, a_load_takes_any_range_of_its_file) {
  start(2);
  const bytes whole = pattern(1, unit + 77);
  const std::string path = file_of(whole);
  const region all = dev.make_region("model");
  EXPECT_EQ(contents(s1, all.load(path)), whole);
  EXPECT_EQ(contents(s1, all.load(path, {3})), bytes(whole.begin() + 3, whole.end()));
  EXPECT_EQ(contents(s1, all.load(path, {5, 9})), bytes(whole.begin() + 5, whole.begin() + 14));
  EXPECT_EQ(all.load(path, {whole.size()}).size(), 0U);
}

TEST_P(paging, a_file_that_is_missing_irregular_or_short_is_refused_by_name) {
  start(1);
  const model weights = on_file("model", 1);
  const std::string path = file_of(bytes(100));
  EXPECT_ERROR(weights.all.load(folder / "absent"), invalid_argument, "absent");
  EXPECT_ERROR(weights.all.load(folder / "absent"), invalid_argument, "No such file");
  EXPECT_ERROR(weights.all.load(folder), invalid_argument, "regular file");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_ERROR(weights.all.load(folder / "pipe"), invalid_argument, "regular file");
  for (const range outside :
       {range{0, 101}, range{100, 1}, range{101}, range{SIZE_MAX, 2}, range{2, SIZE_MAX - 1}})
    EXPECT_ERROR(weights.all.load(path, outside), invalid_argument, path);
  EXPECT_EQ(weights.all.stats().bytes, unit);
  EXPECT_TRUE(has_pattern(weights.data, 1));
}

TEST_P(paging, a_file_is_never_written) {
  start(1, {.host_limit = 0});
  const std::string path = file_of(pattern(1));
  const region all = dev.make_region("model");
  buffer weights = all.load(path);
  s1.upload(write(weights), pattern(2));
  all.evict().get();
  EXPECT_TRUE(has_pattern(weights, 2));
  EXPECT_TRUE(has_pattern(all.load(path), 1));
}

TEST_P(paging, a_file_that_was_renamed_replaced_or_deleted_still_serves) {
  start(1);
  const std::string path = file_of(pattern(1));
  const region all = dev.make_region("model");
  const buffer weights = all.load(path);
  std::filesystem::rename(path, folder / "moved");
  EXPECT_TRUE(has_pattern(weights, 1));

  std::filesystem::rename(file_of(pattern(2)), path);
  EXPECT_TRUE(has_pattern(all.load(path), 2));
  std::filesystem::remove(folder / "moved");
  EXPECT_TRUE(has_pattern(weights, 1));
  EXPECT_EQ(all.stats().loaded_bytes, 3 * unit);
}

TEST_P(paging, a_file_that_was_cut_or_rewritten_loses_its_buffers_and_no_others) {
  start(3);
  for (const bool cut : {true, false}) {
    model other = on_file("model", 2);
    const std::string path = file_of(pattern(1));
    buffer weights = other.all.load(path);
    buffer saved = other.all.load(path);
    touch(s1, read(weights), write(saved)).sync().get();
    if (cut)
      std::filesystem::resize_file(path, unit - 1);
    else
      rewrite(path, pattern(3, 1));
    EXPECT_TRUE(has_pattern(weights, 1)) << "while it is resident";

    other.all.evict().get();
    EXPECT_ERROR(contents(s1, weights), contents_lost, path);
    EXPECT_ERROR(touch(s1, use(weights)).sync().get(), contents_lost, "model");
    EXPECT_TRUE(has_pattern(other.data, 2));
    EXPECT_TRUE(has_pattern(saved, 1));
    s1.upload(weights, pattern(4));
    other.all.evict().get();
    EXPECT_TRUE(has_pattern(weights, 4));
  }
}

TEST_P(paging, a_changed_file_costs_a_neighbour_on_the_same_page_nothing) {
  start(1);
  const region all = dev.make_region("model");
  const std::string path = file_of(pattern(1, kib));
  const buffer lost = all.load(path);
  const buffer neighbour = all.load(file_of(pattern(2, kib)));
  rewrite(path, pattern(3, kib));
  EXPECT_TRUE(has_pattern(neighbour, 2));
  EXPECT_ERROR(contents(s1, lost), contents_lost, path);
  EXPECT_TRUE(has_pattern(all.load(path), 3));
}

TEST_P(paging, a_file_that_changes_while_it_is_read_gives_no_mixture) {
  start(1);
  const std::string path = file_of(pattern(1));
  const buffer weights = dev.make_region("model").load(path);
  file_calls::trickle(unit / 4);
  const file_calls::stall half_way{"pread", 1};
  future<bytes> seen = s1.download<std::uint8_t>(weights);
  half_way.await_caller();
  rewrite(path, pattern(2));
  half_way.release();
  EXPECT_ERROR(seen.get(), contents_lost, path);
}

TEST_P(paging, a_thousand_buffers_of_one_file_keep_it_open_once_and_close_it) {
  start(1);
  const std::string path = file_of(pattern(1, 1000));
  const auto times_open = [&] {
    return std::ranges::count_if(std::filesystem::directory_iterator{"/proc/self/fd"},
                                 [&](const auto& link) {
                                   std::error_code closed;
                                   return std::filesystem::read_symlink(link, closed) == path;
                                 });
  };
  const region all = dev.make_region("model");
  std::vector<buffer> tensors;
  tensors.reserve(1000);
  for (std::size_t index = 0; index < 1000; ++index)
    tensors.push_back(all.load(path, {index, 1}));
  EXPECT_EQ(times_open(), 1);
  tensors.clear();
  EXPECT_TRUE(eventually([&] { return times_open() == 0; }));
}

} // namespace
} // namespace troupe::testing
