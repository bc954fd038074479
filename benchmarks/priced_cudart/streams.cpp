// The priced stand-in's streams and events. Nothing runs: a stream only knows when its work ends.

#include "benchmarks/priced_cudart/call.hpp"
#include "benchmarks/priced_cudart/control.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <thread>

namespace priced {
namespace {

using moment = std::atomic<clock::time_point>;

std::atomic<unsigned long long> streams_made{0};

struct alignas(64) stream {
  moment end{};
  unsigned long long id = ++streams_made;
};

struct event {
  moment end{};
  bool blocking = false;
};

stream default_stream;
moment device_end{};

std::atomic<double> link_bytes_per_second{0};
moment uploads_end{};
moment downloads_end{};

bool is_on_device(const void* address) {
  return std::bit_cast<std::uintptr_t>(address) >= first_address;
}

stream& stream_of(cudaStream_t handle) {
  return handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread
             ? default_stream
             : *std::bit_cast<stream*>(handle);
}

event& event_of(cudaEvent_t handle) {
  return *std::bit_cast<event*>(handle);
}

/// Adds work of `length` that starts no sooner than `earliest`. Returns when that ends.
clock::time_point extend(moment& end, clock::time_point earliest, clock::duration length = {}) {
  clock::time_point before = end;
  while (!end.compare_exchange_weak(before, std::max(before, earliest) + length)) {
  }
  return std::max(before, earliest) + length;
}

void spin_until(clock::time_point end) {
  while (clock::now() < end) {
  }
}

void sleep_until(clock::time_point end) {
  if (end <= clock::now())
    return;
  // Linux would otherwise add up to 50 microseconds, which an interrupt does not.
  [[maybe_unused]] thread_local const int punctual = prctl(PR_SET_TIMERSLACK, 1UL);
  std::this_thread::sleep_until(end);
}

cudaError_t pay(double microseconds) {
  const call now{microseconds};
  return cudaSuccess;
}

cudaError_t query(const moment& end) {
  pay(price::query);
  return end.load() <= clock::now() ? cudaSuccess : cudaErrorNotReady;
}

} // namespace

CUresult launch(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                CUstream stream, void** parameters, void**) {
  pay(price::launch);
  const std::chrono::nanoseconds length{*static_cast<const std::int64_t*>(parameters[0])};
  extend(device_end, extend(stream_of(stream).end, clock::now(), length));
  return CUDA_SUCCESS;
}

void wait_for_device() {
  device_syncs.add();
  spin_until(device_end);
}

} // namespace priced

using namespace priced;

void priced_link(double bytes_per_second) {
  link_bytes_per_second = bytes_per_second;
}

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned) {
  *made = std::bit_cast<cudaStream_t>(new stream);
  return unpriced();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned flags, int) {
  return cudaStreamCreateWithFlags(made, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t doomed) {
  delete std::bit_cast<stream*>(doomed);
  return unpriced();
}

cudaError_t cudaStreamGetId(cudaStream_t asked, unsigned long long* id) {
  *id = stream_of(asked).id;
  return unpriced();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* state) {
  *state = cudaStreamCaptureStatusNone;
  return pay(price::capture_status);
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t asked, cudaStreamCaptureStatus* state,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(asked, state);
}
#endif

cudaError_t cudaStreamWaitEvent(cudaStream_t waiting, cudaEvent_t awaited, unsigned) {
  const call now{price::stream_wait};
  extend(stream_of(waiting).end, event_of(awaited).end);
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t asked) {
  return query(stream_of(asked).end);
}

cudaError_t cudaStreamSynchronize(cudaStream_t awaited) {
  const call now{price::query};
  spin_until(stream_of(awaited).end);
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const call now{price::query};
  wait_for_device();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* made, unsigned flags) {
  const bool blocking = (flags & cudaEventBlockingSync) != 0;
  const call now{blocking ? price::create_blocking_event : price::create_spinning_event};
  *made = std::bit_cast<cudaEvent_t>(new event{.blocking = blocking});
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t doomed) {
  delete &event_of(doomed);
  return unpriced();
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
  event& recorded = event_of(handle);
  const call now{recorded.blocking ? price::record_blocking_event : price::record_spinning_event};
  events_recorded.add();
  recorded.end = stream_of(on).end.load();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t asked) {
  return query(event_of(asked).end);
}

cudaError_t cudaEventSynchronize(cudaEvent_t awaited) {
  const auto wait_until = event_of(awaited).blocking ? sleep_until : spin_until;
  const clock::time_point end = event_of(awaited).end;
  pay(price::query);
  wait_until(end);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t on) {
  pay(price::launch);
  if (link_bytes_per_second != 0 && is_on_device(to) != is_on_device(from)) {
    const std::chrono::duration<double> length{static_cast<double>(bytes) / link_bytes_per_second};
    moment& end = stream_of(on).end;
    const clock::time_point done =
        extend(is_on_device(to) ? uploads_end : downloads_end, std::max(clock::now(), end.load()),
               std::chrono::duration_cast<clock::duration>(length));
    extend(device_end, extend(end, done));
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) {
  return pay(price::launch);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
