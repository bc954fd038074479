#include "troupe/dlpack.hpp"

#include "tests/paging/paging.hpp"

namespace troupe::testing {
namespace {

TEST_P(paging, an_export_needs_a_hold_and_keeps_it) {
  start(1);
  const region all = dev.make_region("model");
  const auto weights = std::make_shared<buffer>(all.load(file_of(pattern(1))));
  const model next = on_file("next", 2);
  const dlpack::layout form{{kDLUInt, 8, 1}, {unit}};
  EXPECT_ERROR(dlpack::export_tensor(weights, form, s2), invalid_argument, "model");

  residency held = all.hold().get();
  DLManagedTensor* const lent = dlpack::export_tensor(weights, form, s2);
  held = {};
  EXPECT_EQ(all.evict().get(), 0U);
  const mark parked = touch(s3, read(next.data));
  flush();
  EXPECT_FALSE(parked.finished());

  s2.run([&](task& t) { launch_fill(t, lent->dl_tensor.data, 7, unit); });
  lent->deleter(lent);
  parked.sync().get();
  EXPECT_EQ(contents(s1, *weights), bytes(unit, 7));
}

TEST_P(paging, a_command_fails_if_an_export_on_its_own_stream_ends_behind_it) {
  start(1);
  const region all = dev.make_region("model");
  const auto weights = std::make_shared<buffer>(all.load(file_of(pattern(1))));
  const model next = on_file("next", 2);
  residency held = all.hold().get();
  DLManagedTensor* const lent = dlpack::export_tensor(weights, {{kDLUInt, 8, 1}, {unit}}, s2);
  held = {};
  s2.sync().get(); // Or that hold's own fence might still be queued, and serve the export too.
  const mark parked = touch(s2, read(next.data));
  flush();
  lent->deleter(lent);

  // On the CPU, the consumer has no launches for the stream to cover.
  if (dev.place().on_host())
    parked.sync().get();
  else
    EXPECT_ERROR(parked.sync().get(), out_of_memory, "queued behind it");
  EXPECT_EQ(contents(s2, next.data), pattern(2));
}

TEST_P(paging, an_exported_buffer_outlives_the_runtime) {
  start(1);
  const region all = dev.make_region("model");
  const auto weights = std::make_shared<const buffer>(all.load(file_of(pattern(1))));
  const residency held = all.hold(access_mode::read).get();
  DLManagedTensor* const lent = dlpack::export_tensor(weights, {{kDLUInt, 8, 1}, {unit}}, s2);
  rt.reset();

  const runtime next;
  const device same = next.device(dev.place());
  EXPECT_EQ(contents(same.default_stream(), same.wrap(lent->dl_tensor.data, unit)), pattern(1));
  lent->deleter(lent);
}

} // namespace
} // namespace troupe::testing
