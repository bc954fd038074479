#include "actors/mover/copy_stream.hpp"

#include "actors/shared/driver_retry.hpp"
#include "actors/shared/runtime_state.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
#include <cstring>

namespace troupe::detail {
namespace {

constexpr std::size_t stage_bytes = std::size_t{4} << 20;

/// Has the kernel find all the pages in one call, where a read into them would fault for each. It
/// is only a hint, which Linux takes from 5.14 on.
void populate(extent memory) noexcept {
  static const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::size_t before = std::bit_cast<std::uintptr_t>(memory.begin) % page_bytes;
  madvise(memory.begin - before, before + memory.size(), MADV_POPULATE_WRITE);
}

} // namespace

block* try_allocate_pinned(device_state& device, std::size_t bytes, block_purpose purpose) {
  const allocation_options options{
      .purpose = purpose, .or_null = true, .admitted = true, .keeps_segments = true};
  return ask<block*>([&](promise<block*> answer) {
           device.actor.send(
               allocate_block{device.pinned_heap, bytes, options, false, std::move(answer)});
         })
      .get();
}

void copy_stream::fill_with_zeros(extent memory) {
  if (memory.empty())
    return;
  check(device_.driver->fill(stream(), memory.begin, 0, memory.size(),
                             in_place_ ? side::host : side::device),
        "clearing pages");
}

void copy_stream::copy(void* to, const void* from, std::size_t bytes, direction way) {
  check(device_.driver->copy(stream(), to, from, bytes, way), "copying pages");
}

void copy_stream::upload(extent memory, const piece_fn& read) {
  if (in_place_) {
    populate(memory);
    return read(0, {memory.begin, memory.end});
  }
  for (std::size_t done = 0; done < memory.size();) {
    const std::span<std::byte> piece = next_stage(memory.size() - done);
    read(done, piece);
    copy(memory.begin + done, piece.data(), piece.size(), {side::device, side::host});
    record(stages_[current_]);
    done += piece.size();
  }
}

void copy_stream::download(extent memory, const piece_fn& write) {
  if (in_place_)
    return write(0, {memory.begin, memory.end});
  for (std::size_t done = 0; done < memory.size();) {
    const std::span<std::byte> piece = next_stage(memory.size() - done);
    copy(piece.data(), memory.begin + done, piece.size(), {side::host, side::device});
    record(stages_[current_]);
    wait_for(stages_[current_]);
    write(done, piece);
    done += piece.size();
  }
}

// A wait for the stream may spin, and one for an event sleeps, so that comes first.
void copy_stream::finish() {
  status drained;
  if (has_work_) {
    try {
      record(stages_[current_]);
      wait_for(stages_[current_]);
    } catch (const std::exception&) {
      drained = device_.driver->wait_for_stream(stream_);
    }
  }
  if (!drained) {
    device_.lose(drained);
    (void)device_.driver->wait_for_stream(stream_); // Unless it has faulted, it is still at work.
  }
  has_work_ = false;
  for (stage& each : stages_) {
    if (each.pinned != nullptr)
      each.pinned->owner->release(*each.pinned);
    each = {.pageable = {}, .copied = each.copied};
  }
  if (const error* why = device_.lost.get())
    throw *why;
}

void copy_stream::close() noexcept {
  if (device_.runtime.process_is_exiting.is_set())
    return;
  device_.runtime.log.guard("closing a copy stream", [this] {
    for (stage& each : stages_)
      if (native_event event = std::exchange(each.copied, nullptr))
        device_.gave_back(device_.driver->events()->destroy_event(event), "an event");
    if (stream_ != nullptr)
      device_.gave_back(device_.driver->destroy_stream(std::exchange(stream_, nullptr)),
                        "a stream");
  });
}

native_stream copy_stream::stream() {
  if (in_place_)
    return nullptr;
  if (stream_ == nullptr) {
    native_stream made = nullptr;
    check(retry_status(device_, [&] { return device_.driver->create_stream(0, made); }),
          "making a copy stream");
    stream_ = made;
  }
  has_work_ = true;
  return stream_;
}

std::span<std::byte> copy_stream::next_stage(std::size_t most_bytes) {
  current_ = (current_ + 1) % stages_.size();
  stage& next = stages_[current_];
  wait_for(next);
  if (next.pinned == nullptr && next.pageable.empty())
    next.pinned = try_allocate_pinned(device_, stage_bytes, block_purpose::work);
  if (next.pinned == nullptr)
    next.pageable.resize(stage_bytes);
  return {next.pinned != nullptr ? next.pinned->memory.begin : next.pageable.data(),
          std::min(most_bytes, stage_bytes)};
}

void copy_stream::record(stage& after) {
  capability::events& events = *device_.driver->events();
  status result;
  if (native_event made = nullptr; after.copied == nullptr) {
    result = retry_status(device_, [&] { return events.create_event(made); });
    after.copied = result ? made : nullptr;
  }
  if (result)
    result = events.record(after.copied, stream_);
  after.is_in_use = static_cast<bool>(result);
  if (!result)
    (void)device_.driver->wait_for_stream(stream_); // Nothing else would keep the stage for it.
  check(result, "following a copy");
}

void copy_stream::wait_for(stage& used) {
  if (used.is_in_use)
    check(device_.driver->events()->wait_for_event(used.copied), "waiting for a copy");
  used.is_in_use = false;
}

void copy_stream::check(const status& result, const char* doing) {
  if (!result)
    throw device_.fail(result, doing);
}

} // namespace troupe::detail
