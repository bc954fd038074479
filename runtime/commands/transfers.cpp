// The commands that troupe supplies itself: copy, fill, upload and download.

#include "troupe/stream.hpp"

#include "runtime/commands/submission.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/regions.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstring>

namespace troupe {
namespace {

using detail::device_state;
using detail::handle_access;
using detail::side;

// Larger transfers, and those that find this much pinned memory in use, go straight from or to
// ordinary memory. That is slower and may block the stream's thread, but it locks no more pages.
constexpr std::size_t max_pinned_transfer = std::size_t{64} << 20;
constexpr std::size_t max_staging_in_use = std::size_t{256} << 20;

/// The most ordinary memory that CUDA copies to a buffer of its own, and does not wait with.
constexpr std::size_t max_buffered_copy = std::size_t{64} << 10;

/// Pinned memory for one transfer, or an empty buffer if it should do without.
buffer try_stage(device_state& device, std::size_t bytes) {
  if (!device.driver->traits().asynchronous || bytes == 0 || bytes > max_pinned_transfer ||
      device.pinned_memory.snapshot().live_bytes + bytes > max_staging_in_use)
    return {};
  detail::block* staging =
      detail::allocate(*device.pinned_heap, bytes,
                       {.purpose = detail::block_purpose::work, .or_null = true, .admitted = true});
  return staging != nullptr ? handle_access::make_buffer(*staging) : buffer{};
}

/// Copies `source` to pinned memory if it can, and then points it there.
buffer try_stage_copy(device_state& device, std::span<const std::byte>& source) {
  buffer staging = try_stage(device, source.size());
  if (!staging || !device.admit_caller())
    return {};
  auto* pinned = static_cast<std::byte*>(staging.data());
  std::ranges::copy(source, pinned);
  source = {pinned, source.size()};
  device.see_caller_out();
  return staging;
}

/// Counts a copy of an upload's source towards its stream's bound. A stream that is under the bound
/// takes a copy of any size, so that none is too large ever to be sent.
class staging_share {
public:
  staging_share(detail::stream_state& stream, std::size_t bytes) : stream_(stream), bytes_(bytes) {
    if (!stream.try_stage(bytes))
      throw error{errc::queue_full,
                  fmt::format("the unfinished uploads of a stream on {} already hold copies of "
                              "{}, and its max_staging is {}",
                              to_string(stream.device.where), format_bytes(stream.staged_bytes()),
                              format_bytes(stream.device.max_staged_bytes))};
  }

  staging_share(const staging_share&) = delete;
  staging_share& operator=(const staging_share&) = delete;
  ~staging_share() { stream_.unstage(bytes_); }

private:
  detail::stream_state& stream_;
  std::size_t bytes_;
};

void copy_bytes(device_state& device, task& context, void* to, const void* from, std::size_t bytes,
                detail::direction way, bool pageable) {
  if (bytes == 0)
    return;
  // Such a copy waits for the stream, and meanwhile CUDA lets no other thread allocate or make an
  // event. This wait lets them.
  if (pageable && device.where.kind == device_kind::cuda && bytes > max_buffered_copy)
    (void)device.driver->wait_for_stream(context.native_stream());
  if (const auto queued = device.driver->copy(context.native_stream(), to, from, bytes, way);
      !queued)
    throw device.fail(queued, "copying " + format_bytes(bytes));
}

/// The GPU that holds the memory, or null if the host does.
device_state* gpu_of(const access& end) {
  const detail::block_owner& heap = *handle_access::block_of(end).owner;
  return heap.device.place_of(heap.kind).on_host() ? nullptr : &heap.device;
}

bool is_pageable(const access& end) {
  return handle_access::block_of(end).owner->device.where.on_host();
}

side side_of(const access& end) {
  return gpu_of(end) != nullptr ? side::device : side::host;
}

/// Opens the direct path between two GPUs, the first time that it is needed.
void offer_access(device_state& owner, const device_state& peer) {
  if (owner.was_offered_to(peer.where.index))
    return;
  detail::ask_and_wait<detail::share_memory>(owner.actor, peer.where.index);
  owner.note_offered_to(peer.where.index);
}

/// A copy on a stream of one of the two GPUs.
struct peer_copy {
  void operator()(task& context) const {
    for (const device_state* each : {&to_gpu, &from_gpu})
      if (const error* why = each->lost.get())
        throw *why;
    if (bytes == 0)
      return;
    offer_access(to_gpu, from_gpu);
    offer_access(from_gpu, to_gpu);
    const detail::status queued =
        handle_access::state_of(context).stream.device.driver->peers()->copy_between(
            context.native_stream(), to, to_gpu.where.index, from, from_gpu.where.index, bytes);
    if (!queued) // A fault may be either's, so neither is given up for lost here.
      throw queued.as_error(fmt::format("copying {} from {} to {}", format_bytes(bytes),
                                        to_string(from_gpu.where), to_string(to_gpu.where)));
  }

  device_state& to_gpu;
  void* to;
  device_state& from_gpu;
  const void* from;
  std::size_t bytes;
};

/// Throws unless there is memory behind the first `bytes` of the access.
void check_backed(const char* operation, const access& end, std::size_t bytes) {
  detail::block& touched = handle_access::block_of(end);
  if (touched.purpose == detail::block_purpose::paged &&
      detail::region_block::of(touched).is_whole())
    throw error{errc::invalid_argument,
                fmt::format("{}: a region has no one address; name one of its buffers", operation)};
  if (!detail::is_committed(end, bytes))
    throw error{errc::invalid_argument,
                fmt::format("{}: the {} bytes from {} of a sparse buffer are not all committed",
                            operation, bytes,
                            static_cast<std::byte*>(end.data()) - touched.memory.begin)};
}

void check_source(const char* operation, const access& from) {
  check_backed(operation, from, from.size_bytes());
  if (from.mode() == access_mode::overwrite)
    throw error{errc::invalid_argument,
                fmt::format("{}: the source must be a read, a write or a use", operation)};
}

/// An access that writes only the first `bytes` of `to`, and so clears no failure if that is a
/// part.
access destination(const char* operation, const access& to, std::size_t bytes) {
  if (to.mode() == access_mode::read)
    throw error{
        errc::invalid_argument,
        fmt::format("{}: the destination must be a write, an overwrite or a use", operation)};
  check_backed(operation, to, std::min(bytes, to.size_bytes()));
  if (bytes > to.size_bytes())
    throw error{errc::invalid_argument,
                fmt::format("{}: {} bytes do not fit in a destination of {} bytes", operation,
                            bytes, to.size_bytes())};
  return bytes < to.size_bytes() ? handle_access::in_part(to) : to;
}

/// What an upload copies from. It is part of the command's closure, which is destroyed only when
/// the copy has finished.
struct upload_source {
  std::span<const std::byte> bytes; ///< They lie in `staging`, or else `owner` keeps them.
  std::unique_ptr<staging_share> counted{};
  std::shared_ptr<const void> owner{};
  buffer staging{};
};

mark submit_upload(detail::stream_state& on, const access& to, upload_source from) {
  return detail::submit(on,
                        [&device = on.device, to = to.data(), where = side_of(to),
                         from = std::move(from)](task& context) mutable {
                          // From ordinary memory the driver may hold this thread until the stream
                          // has caught up.
                          if (!from.staging)
                            from.staging = try_stage_copy(device, from.bytes);
                          if (from.staging)
                            from.owner.reset();
                          copy_bytes(device, context, to, from.bytes.data(), from.bytes.size(),
                                     {where, side::host}, !from.staging);
                        },
                        std::array{to}, {.task = {.name = "upload"}});
}

/// Where a download arrives. It is part of the command's closure, and so is destroyed when the
/// device has finished the copy, before anyone hears of that.
struct landing {
  ~landing() {
    if (staging)
      std::memcpy(values, staging.data(), staging.size());
  }

  std::shared_ptr<detail::future_core> owner; ///< Of `values`.
  void* values = nullptr;
  buffer staging{};
};

} // namespace

mark stream::copy(const access& to, const access& from) const {
  check_source("copy", from);
  const std::size_t bytes = from.size_bytes();
  const std::array accesses{destination("copy", to, bytes), from};

  const auto extent_of = [bytes](const access& end) {
    auto* begin = static_cast<std::byte*>(end.data());
    return detail::extent{begin, begin + bytes};
  };
  if (!extent_of(to).within(extent_of(from)).empty())
    throw error{errc::invalid_argument, "copy: the source and the destination overlap"};

  device_state* const own = &state().device;
  device_state* const to_gpu = gpu_of(to);
  device_state* const from_gpu = gpu_of(from);
  if (to_gpu != nullptr && from_gpu != nullptr && to_gpu != from_gpu &&
      to_gpu->where.kind == from_gpu->where.kind && (to_gpu == own || from_gpu == own))
    return detail::submit(state(), peer_copy{*to_gpu, to.data(), *from_gpu, from.data(), bytes},
                          accesses,
                          {.peer = to_gpu == own ? from_gpu : to_gpu, .task = {.name = "copy"}});

  const detail::direction way{side_of(to), side_of(from)};
  return enqueue(
      [&device = *own, to = to.data(), from = from.data(), bytes, way,
       pageable = is_pageable(to) || is_pageable(from)](task& context) {
        copy_bytes(device, context, to, from, bytes, way, pageable);
      },
      accesses, {.name = "copy"});
}

mark stream::fill(const access& to, std::uint8_t byte) const {
  device_state& device = state().device;
  const std::array accesses{destination("fill", to, to.size_bytes())};
  const device_state& owner = handle_access::block_of(to).owner->device;
  if (device.driver->traits().asynchronous && !owner.driver->traits().asynchronous)
    throw error{errc::not_supported, fmt::format("fill: a stream on {} cannot set memory on {}",
                                                 to_string(device.where), to_string(owner.where))};

  return enqueue(
      [&device, to = to.data(), bytes = to.size_bytes(), byte, where = side_of(to)](task& context) {
        if (bytes == 0)
          return;
        if (const auto queued =
                device.driver->fill(context.native_stream(), to, byte, bytes, where);
            !queued)
          throw device.fail(queued, "filling " + format_bytes(bytes));
      },
      accesses, {.name = "fill"});
}

mark stream::upload_copy(const access& to, std::span<const std::byte> from) const {
  const access written = destination("upload", to, from.size());
  upload_source source{.bytes = from,
                       .counted = std::make_unique<staging_share>(state(), from.size())};
  source.staging = try_stage_copy(state().device, source.bytes);
  if (!source.staging) {
    const auto kept = std::make_shared<std::vector<std::byte>>(from.begin(), from.end());
    source.bytes = *kept;
    source.owner = kept;
  }
  return submit_upload(state(), written, std::move(source));
}

mark stream::upload_kept(const access& to, std::span<const std::byte> from,
                         std::shared_ptr<const void> owner) const {
  if (owner == nullptr && owner.use_count() == 0)
    throw error{errc::invalid_argument, "upload: the owner of the source is empty"};
  return submit_upload(state(), destination("upload", to, from.size()),
                       {.bytes = from, .owner = std::move(owner)});
}

void stream::download_bytes(const access& from, std::shared_ptr<detail::future_core> result,
                            detail::callable<void*&> make_room) const {
  check_source("download", from);
  device_state& device = state().device;
  const std::size_t bytes = from.size_bytes();
  result->continue_on(device.runtime.continuations);

  // Room is made only when the command's turn comes, so a long queue of downloads holds no memory.
  auto target = std::make_unique<landing>();
  target->owner = result;
  const mark copied = detail::submit(
      state(),
      [&device, from = from.data(), where = side_of(from), bytes, target = std::move(target),
       make_room = std::move(make_room)](task& context) mutable {
        make_room(target->values);
        target->staging = try_stage(device, bytes);
        copy_bytes(device, context, target->staging ? target->staging.data() : target->values, from,
                   bytes, {side::host, where}, !target->staging);
      },
      std::array{from}, {.task = {.name = "download"}});

  const auto& outcome = handle_access::outcome_of(copied);
  detail::when_finished({outcome->command}, [outcome, result = std::move(result)] {
    pass_failure(*outcome, *result);
    result->succeed(); // Unless that has failed it.
  });
}

} // namespace troupe
