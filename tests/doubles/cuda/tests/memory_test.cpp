#include "tests/doubles/cuda/tests/fixture.hpp"

#include <algorithm>
#include <random>

namespace troupe::sim {
namespace {

using segments = fixture;

TEST_F(segments, capacity_is_enforced_and_comes_back) {
  start({.memory_bytes = 4 * mib});
  char* most = allocate(3 * mib);
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  EXPECT_CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
  EXPECT_EQ(free_bytes, mib);
  EXPECT_EQ(total_bytes, 4 * mib);

  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, mib + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&pointer, SIZE_MAX), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaHostAlloc(&pointer, SIZE_MAX, 0), cudaErrorMemoryAllocation);
  EXPECT_CUDA(cudaFree(most));
  EXPECT_CUDA(cudaMalloc(&pointer, 4 * mib));
  EXPECT_EQ(in_use(1), usage{});
}

TEST_F(segments, huge_blocks_can_be_filled_and_copied) {
  start({.memory_bytes = 1024 * gib});
  constexpr std::size_t size = 500 * gib;
  char* source = allocate(size);
  char* target = allocate(size);
  fill(first, source, size, 1);
  fill(first, source + size - 2, 1, 2);
  copy(first, target, source, size);
  EXPECT_EQ(download(first, target + size - 3, 3), (bytes{1, 2, 1}));
}

TEST_F(segments, random_fills_and_copies_match_a_plain_array) {
  constexpr std::size_t size = 512;
  std::mt19937_64 random{seed()};
  char* block = allocate(size);
  bytes model = download(first, block, size);
  EXPECT_EQ(model, bytes(size, 0xCD));

  for (int step = 0; step < 1000 && !HasFailure(); ++step) {
    const std::size_t length = random() % 64;
    const std::size_t to = random() % (size - length);
    const std::size_t from = random() % (size - length);
    bytes fresh(length);
    std::ranges::generate(fresh, [&] { return static_cast<unsigned char>(random()); });
    if (step % 3 == 0) {
      copy(first, block + to, fresh.data(), length);
    } else if (step % 3 == 1 && std::max(to, from) - std::min(to, from) >= length) {
      std::copy_n(model.data() + from, length, fresh.data());
      copy(first, block + to, block + from, length);
    } else {
      fresh.assign(length, static_cast<unsigned char>(step));
      fill(first, block + to, length, step);
    }
    std::ranges::copy(fresh, model.data() + to);
    EXPECT_EQ(download(first, block, size), model) << "at step " << step;
  }
}

TEST_F(segments, reports_use_after_free) {
  char* block = allocate(256);
  char* staging = allocate_pinned(256);
  EXPECT_CUDA(cudaFree(block));
  EXPECT_CUDA(cudaFreeHost(staging));
  fill(first, block, 256);
  expect_report("cudaMemsetAsync on stream 0 writes 256 bytes .* freed");
  copy(first, allocate(256), staging, 256);
  expect_report("cudaMemcpyAsync on stream 0 reads 256 bytes .* freed");
}

TEST_F(segments, reports_a_free_that_nobody_waited_for) {
  char* block = allocate(256);
  fill(first, block, 256);
  watch_secretly(first);
  EXPECT_CUDA(cudaFree(block));
  expect_report("cudaFree: 256 bytes .* still in use: .* cudaMemsetAsync on stream 0");

  char* staging = allocate_pinned(256);
  copy(first, allocate(256), staging, 256);
  EXPECT_CUDA(cudaFreeHost(staging));
  expect_report("cudaFreeHost: 256 bytes .* still in use: .* cudaMemcpyAsync on stream 0");
}

TEST_F(segments, reports_bad_frees) {
  char* block = allocate(512);
  EXPECT_EQ(cudaFree(block + 256), cudaErrorInvalidValue);
  expect_report("no allocation of device memory starts at");
  EXPECT_EQ(cudaFreeHost(block), cudaErrorInvalidValue);
  expect_report("no allocation of pinned memory starts at");
  EXPECT_CUDA(cudaFree(block));
  EXPECT_EQ(cudaFree(block), cudaErrorInvalidValue);
  expect_report("already freed");
  EXPECT_CUDA(cudaFree(nullptr));
}

TEST_F(segments, reports_an_overrun) {
  fill(first, allocate(256), 257);
  expect_report("runs past the end");
}

TEST_F(segments, reports_a_kernel_on_memory_that_it_cannot_reach) {
  char pageable = 0;
  fill(first, &pageable, 1);
  expect_report("pageable host memory");
  EXPECT_CUDA(cudaSetDevice(1));
  fill(make_stream(), allocate_pinned(1), 1);
  char* remote = allocate(1);
  EXPECT_CUDA(cudaSetDevice(0));
  fill(first, remote, 1);
  expect_report("belongs to device 1");
}

TEST_F(segments, reports_bad_copies) {
  char* block = allocate(256);
  EXPECT_EQ(cudaMemcpyAsync(block + 1, block, 2, cudaMemcpyDefault, first), cudaErrorInvalidValue);
  expect_report("overlap their source");
  EXPECT_EQ(cudaMemcpyAsync(block + 1, block, 1, cudaMemcpyHostToDevice, first),
            cudaErrorInvalidValue);
  expect_report("direction");
  copy(first, nullptr, block, 1);
  expect_report("no memory at all");
}

TEST_F(segments, a_copy_blocks_if_it_is_pageable_or_stays_on_the_host) {
  char pageable = 0;
  char* block = allocate(1);
  char* pinned = allocate_pinned(2);
  for (const auto& sides :
       {std::pair{block, &pageable}, {&pageable, block}, {pinned, pinned + 1}}) {
    hold(first);
    expect_wait_for_first("cudaMemcpyAsync", [&] {
      return cudaMemcpyAsync(sides.first, sides.second, 1, cudaMemcpyDefault, first);
    });
  }
}

TEST_F(segments, a_copy_that_blocked_still_orders_nothing) {
  char pageable = 0;
  char* block = allocate(1);
  copy(first, block, &pageable, 1);
  fill(second, block, 1);
  expect_report("not ordered after cudaMemcpyAsync");
}

TEST_F(segments, memory_is_pinned_for_other_devices_only_if_it_is_portable) {
  void* pinned = nullptr;
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaHostAlloc(&pinned, 1, cudaHostAllocDefault));
  EXPECT_CUDA(cudaSetDevice(0));
  fill(first, pinned, 1);
  expect_report("pageable host memory to device 0");
}

TEST_F(segments, reports_pinned_memory_that_is_reused_before_its_copy_ends) {
  char* staging = allocate_pinned(mib);
  hold(first);
  copy(first, allocate(mib), staging, mib);
  std::fill_n(staging + mib / 2, mib / 4, 1);
  release(first);
  finish(first);
  expect_report("cudaMemcpyAsync: the host changed 1048576 bytes .* before they were copied");
}

TEST_F(segments, queued_work_may_change_pinned_memory_ahead_of_a_copy) {
  char* staging = allocate_pinned(2);
  auto write = [&] { staging[1] = 1; };
  hold(first);
  fill(first, staging, 1, 1);
  copy(first, allocate(1), staging, 1);
  call_on_host(first, write);
  copy(first, allocate(1), staging + 1, 1);
  release(first);
  finish(first);
}

} // namespace
} // namespace troupe::sim
