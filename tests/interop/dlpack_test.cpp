// DLPack on a GPU, and malformed tensors. dlpack_test.py has the real consumers.

#include "tests/interop/two_streams.hpp"
#include "troupe/dlpack.hpp"

#include <array>
#include <limits>

namespace troupe::testing {
namespace {

constexpr DLDataType uint8{kDLUInt, 8, 1};
constexpr DLDataType float32{kDLFloat, 32, 1};

class dlpack_exchange : public two_streams {
protected:
  /// Another library's kibibyte on the first GPU.
  DLManagedTensor* offer(void* data) {
    offered = {{data, {kDLCUDA, 0}, 1, uint8, shape.data(), nullptr, 0}, this, nullptr};
    offered.deleter = [](DLManagedTensor* self) {
      auto& deletions = static_cast<dlpack_exchange*>(self->manager_ctx)->deleted;
      ++deletions;
      deletions.notify_all();
    };
    return &offered;
  }

  std::array<std::int64_t, 1> shape{1024};
  DLManagedTensor offered{};
  std::atomic<int> deleted = 0;
};

TEST_F(dlpack_exchange, an_export_comes_between_troupes_writer_and_its_reader) {
  sim::hold(own.native());
  const auto data = std::make_shared<buffer>(filled(own, kib, 1));
  const stream consumer = gpu.adopt_stream(theirs->native);
  DLManagedTensor* lent = dlpack::export_tensor(data, {uint8, {1024}}, consumer);
  EXPECT_EQ(lent->dl_tensor.data, data->data());
  EXPECT_EQ(lent->dl_tensor.device.device_type, kDLCUDA);

  sim::hold(theirs->native);
  theirs->fill(lent->dl_tensor.data, 2, kib);
  future<bytes> after = own.download<std::uint8_t>(*data);
  await_issue(own);
  sim::release(own.native());
  sim::release(theirs->native);
  EXPECT_EQ(after.get(), bytes(kib, 2));
  lent->deleter(lent);
}

TEST_F(dlpack_exchange, an_export_lasts_for_the_work_launched_before_its_deleter) {
  const stream consumer = gpu.adopt_stream(theirs->native);
  const buffer copied = consumer.allocate(kib);
  auto data = std::make_shared<const buffer>(filled(own, kib, 1));
  own.sync().get();
  DLManagedTensor* lent = dlpack::export_tensor(std::move(data), {uint8, {1024}}, consumer);
  sim::hold(theirs->native);
  theirs->copy(copied.data(), lent->dl_tensor.data, kib);
  std::thread{lent->deleter, lent}.join();

  const buffer successor = filled(own, kib, 2);
  await_issue(own);
  sim::release(theirs->native);
  EXPECT_EQ(contents(own, copied), bytes(kib, 1));
}

TEST_F(dlpack_exchange, an_export_keeps_its_order_when_its_consumers_stream_is_destroyed) {
  const auto data = std::make_shared<buffer>(filled(own, kib, 1));
  DLManagedTensor* lent =
      dlpack::export_tensor(data, {uint8, {1024}}, gpu.adopt_stream(theirs->native));
  {
    const std::jthread held = hold_until_call(theirs->native, "cudaDeviceSynchronize");
    theirs->fill(lent->dl_tensor.data, 2, kib);
    EXPECT_EQ(contents(own, *data), bytes(kib, 2));
  }
  theirs->fill(lent->dl_tensor.data, 3, kib);
  theirs.reset(); // The simulator reports any use of its handle from now on.
  gpu.sync().get();
  lent->deleter(lent);
  EXPECT_EQ(contents(own, *data), bytes(kib, 3));
  EXPECT_EQ(gpu.health(), device_health::serving);
}

TEST_F(dlpack_exchange, a_consumer_that_is_adopted_again_is_followed_by_its_events_again) {
  const auto data = std::make_shared<buffer>(filled(own, kib, 1));
  DLManagedTensor* lent =
      dlpack::export_tensor(data, {uint8, {1024}}, gpu.adopt_stream(theirs->native));
  const stream again = gpu.adopt_stream(theirs->native);
  theirs->fill(lent->dl_tensor.data, 2, kib);
  EXPECT_EQ(contents(own, *data), bytes(kib, 2));
  lent->deleter(lent);
  gpu.sync().get();
  EXPECT_EQ(sim::calls("cudaDeviceSynchronize"), 0U);
}

TEST_F(dlpack_exchange, an_export_outlives_its_buffer_its_consumer_and_the_runtime) {
  const auto on_gpu = std::make_shared<buffer>(filled(own, kib, 1));
  const auto on_cpu = std::make_shared<buffer>(filled(rt->device("cpu").make_stream(), kib, 2));
  DLManagedTensor* far =
      dlpack::export_tensor(on_gpu, {uint8, {1024}}, gpu.adopt_stream(theirs->native));
  DLManagedTensor* near = dlpack::export_tensor(on_cpu, {uint8, {1024}});
  *on_gpu = {};
  *on_gpu = filled(own, kib, 9);
  theirs.reset();
  rt.reset();

  const host_stream reader;
  bytes seen(kib);
  reader.copy(seen.data(), far->dl_tensor.data, kib);
  EXPECT_EQ(cudaStreamSynchronize(reader.native), cudaSuccess);
  EXPECT_EQ(seen, bytes(kib, 1));
  EXPECT_EQ(std::count(static_cast<char*>(near->dl_tensor.data),
                       static_cast<char*>(near->dl_tensor.data) + kib, 2),
            kib);
  far->deleter(far);
  near->deleter(near);
  EXPECT_EQ(sim::in_use(0).device_bytes, 0U);
}

TEST_F(dlpack_exchange, an_import_waits_for_its_producer_and_goes_after_its_last_reader) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, kib), cudaSuccess);
  const stream producer = gpu.adopt_stream(theirs->native);
  sim::hold(theirs->native);
  theirs->fill(memory, 5, kib);
  future<bytes> seen =
      own.download<std::uint8_t>(dlpack::import_tensor(offer(memory), producer).buffer);
  await_issue(own);
  EXPECT_EQ(deleted, 0);
  sim::release(theirs->native);
  EXPECT_EQ(seen.get(), bytes(kib, 5));
  deleted.wait(0);
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST_F(dlpack_exchange, an_import_that_is_refused_is_deleted_once) {
  char somewhere = 0;
  const auto import_with = [&](auto change) {
    change(offer(&somewhere)->dl_tensor);
    return dlpack::import_tensor(&offered, own);
  };
  std::int64_t huge = std::numeric_limits<std::int64_t>::max();
  EXPECT_ERROR(import_with([](DLTensor& t) { t.device.device_id = 1; }), invalid_argument,
               "cuda:0");
  EXPECT_ERROR(import_with([](DLTensor& t) {
                 t.device = {kDLCPU, 0};
               }),
               invalid_argument, "type 1");
  EXPECT_ERROR(import_with([](DLTensor& t) { t.ndim = -1; }), invalid_argument, "-1 dimensions");
  EXPECT_ERROR(import_with([](DLTensor& t) { t.shape = nullptr; }), invalid_argument, "shape");
  EXPECT_ERROR(import_with([](DLTensor& t) { t.data = nullptr; }), invalid_argument, "data");
  EXPECT_ERROR(import_with([](DLTensor& t) { t.dtype.bits = 4; }), not_supported, "4 bits");
  EXPECT_ERROR(import_with([&](DLTensor& t) { t.strides = &huge; }), invalid_argument, "overflow");
  EXPECT_EQ(deleted, 7);
}

TEST_F(dlpack_exchange, an_export_must_lie_in_its_buffer) {
  const auto pinned = std::make_shared<buffer>(gpu.allocate_pinned(24));
  const auto lend = [&](dlpack::layout form) {
    DLManagedTensor* lent = dlpack::export_tensor(pinned, std::move(form));
    EXPECT_EQ(lent->dl_tensor.device.device_type, kDLCPU);
    lent->deleter(lent);
  };
  lend({float32, {2, 3}});
  lend({float32, {6}, {-1}, 20});
  lend({float32, {1000, 0}});
  lend({float32, {}, {}, 20});
  EXPECT_ERROR(lend({float32, {7}}), invalid_argument, "outside the buffer of 24");
  EXPECT_ERROR(lend({float32, {6}, {-1}, 16}), invalid_argument, "outside");
  EXPECT_ERROR(lend({float32, {}, {}, 21}), invalid_argument, "outside");
  EXPECT_ERROR(lend({float32, {2, 3}, {1}}), invalid_argument, "a stride for each");
  EXPECT_ERROR(lend({float32, {-2}}), invalid_argument, "is -2");
  EXPECT_EQ(pinned.use_count(), 1);

  EXPECT_ERROR(dlpack::export_tensor(std::make_shared<buffer>(own.allocate(4)), {float32}),
               invalid_argument, "needs the stream");
  rt->shutdown();
  EXPECT_ERROR(lend({float32}), shut_down, "shut down");
}

} // namespace
} // namespace troupe::testing
