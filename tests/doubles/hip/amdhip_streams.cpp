// HIP's functions for streams, events and graphs, on the simulated machine. Like ROCm 5.2, it has
// neither hipLaunchHostFunc nor ids for streams.

#include "tests/doubles/hip/hip_call.hpp"

using namespace troupe::sim;

namespace {

// Low and high. The normal priority, which is the default, lies between them.
constexpr int least_priority = 1;
constexpr int greatest_priority = -1;

// The simulator's enumerations are cast to and from HIP's.
static_assert(static_cast<int>(capture_mode::global) == hipStreamCaptureModeGlobal &&
              static_cast<int>(capture_mode::thread_only) == hipStreamCaptureModeThreadLocal &&
              static_cast<int>(capture_mode::relaxed) == hipStreamCaptureModeRelaxed);
static_assert(static_cast<int>(capture_status::none) == hipStreamCaptureStatusNone &&
              static_cast<int>(capture_status::active) == hipStreamCaptureStatusActive &&
              static_cast<int>(capture_status::invalidated) == hipStreamCaptureStatusInvalidated);

/// As in ROCm 5.7 and 6.0, a thread's relaxed mode is no excuse.
void refuse_wait_in_global_capture(const call& current) {
  if (current.in_global_capture())
    fail(reason::capture_unsupported);
}

} // namespace

// HIP's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return hip_runtime_call(__func__, [&](call&) {
    required(least) = least_priority;
    required(greatest) = greatest_priority;
  });
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, hipStreamNonBlocking);
    hipStream_t& result = required(stream);
    result = static_cast<hipStream_t>(c.create_stream(
        {flags == hipStreamDefault, std::clamp(priority, greatest_priority, least_priority)}));
  });
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) { c.destroy_stream(simulated(stream)); });
}

hipError_t hipStreamGetPriority(hipStream_t stream, int* priority) {
  return hip_runtime_call(
      __func__, [&](call& c) { required(priority) = c.options_of(simulated(stream)).priority; });
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned* flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    if (stream == nullptr)
      refuse("the null stream has no flags");
    const bool blocking = c.options_of(simulated(stream)).blocking;
    required(flags) = blocking ? hipStreamDefault : hipStreamNonBlocking;
  });
}

int hipGetStreamDeviceId(hipStream_t stream) {
  int device = -1;
  hip_call(__func__, [&](call& c) { device = c.identity_of(simulated(stream)).device; });
  return device;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) {
    refuse_wait_in_global_capture(c);
    c.synchronize_stream(simulated(stream));
  });
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, 0);
    // ROCm's hipEventSynchronize keeps the event's lock while it waits, and this call needs it.
    if (c.is_awaited(event) && c.is_pending(event)) {
      c.report("it blocks until the event is reached, because another thread is waiting for that");
      c.synchronize_event(event);
    }
    c.order_after(simulated(stream), event);
  });
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* argument,
                                unsigned flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, 0);
    c.launch_on_host(simulated(stream), [=] { callback(stream, hipSuccess, argument); });
  });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, hipEventBlockingSync | hipEventDisableTiming);
    hipEvent_t& result = required(event);
    // Recent versions of ROCm compare all the flags, and spin if there is any other.
    result = static_cast<hipEvent_t>(c.create_event(flags == hipEventBlockingSync));
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return hip_runtime_call(__func__, [&](call& c) { c.destroy_event(event); });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) {
    if (c.is_pending(event))
      c.report("the event's last record is still pending");
    c.record(event, simulated(stream));
  });
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  return hip_runtime_call(__func__, [&](call& c) {
    if (hip_version(c) >= 50700000 && c.has_outlived_its_stream(event))
      c.report("it reads the stream that recorded the event, which has been destroyed");
    refuse_wait_in_global_capture(c);
    c.synchronize_event(event);
  });
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return hip_runtime_call(__func__, [&](call& c) {
    const capture_mode before = c.exchange_capture_mode(static_cast<capture_mode>(required(mode)));
    *mode = static_cast<hipStreamCaptureMode>(before);
  });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.begin_capture(simulated(stream), static_cast<capture_mode>(mode));
  });
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return hip_runtime_call(__func__, [&](call& c) {
    required(graph) = nullptr;
    *graph = static_cast<hipGraph_t>(c.end_capture(simulated(stream)));
  });
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return hip_runtime_call(__func__, [&](call& c) {
    required(status) = static_cast<hipStreamCaptureStatus>(c.capture_status_of(simulated(stream)));
  });
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
  return hip_runtime_call(__func__, [&](call& c) {
    if (nodes != nullptr)
      refuse("the simulator only counts nodes", reason::not_supported);
    required(count) = c.count_nodes(graph);
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, 0);
    hipGraphExec_t& result = required(executable);
    result = static_cast<hipGraphExec_t>(c.instantiate(graph));
  });
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  return hip_runtime_call(__func__,
                          [&](call& c) { c.launch_graph(executable, simulated(stream)); });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return hip_runtime_call(__func__, [&](call& c) { c.destroy_graph(graph, false); });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return hip_runtime_call(__func__, [&](call& c) { c.destroy_graph(executable, true); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
