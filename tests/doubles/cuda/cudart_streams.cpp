// The CUDA runtime's functions for streams, events and graphs, on the simulated machine.

#include "tests/doubles/cuda/cuda_call.hpp"

using namespace troupe::sim;

namespace {

constexpr int least_priority = 0;
constexpr int greatest_priority = -5;

// The simulator's enumerations are cast to and from the toolkit's.
static_assert(static_cast<int>(capture_mode::global) == cudaStreamCaptureModeGlobal &&
              static_cast<int>(capture_mode::thread_only) == cudaStreamCaptureModeThreadLocal &&
              static_cast<int>(capture_mode::relaxed) == cudaStreamCaptureModeRelaxed);
static_assert(static_cast<int>(capture_status::none) == cudaStreamCaptureStatusNone &&
              static_cast<int>(capture_status::active) == cudaStreamCaptureStatusActive &&
              static_cast<int>(capture_status::invalidated) == cudaStreamCaptureStatusInvalidated);

cudaError_t create_stream(const char* function, cudaStream_t* stream, unsigned flags,
                          int priority) {
  return runtime_call(function, [&](call& c) {
    require_flags(flags, cudaStreamNonBlocking);
    cudaStream_t& result = required(stream);
    result = static_cast<cudaStream_t>(c.create_stream(
        {flags == cudaStreamDefault, std::clamp(priority, greatest_priority, least_priority)}));
  });
}

cudaError_t instantiate(const char* function, cudaGraphExec_t* executable, cudaGraph_t graph,
                        unsigned long long flags) {
  return runtime_call(function, [&](call& c) {
    require_flags(flags, cudaGraphInstantiateFlagAutoFreeOnLaunch |
                             cudaGraphInstantiateFlagUseNodePriority);
    cudaGraphExec_t& result = required(executable);
    result = static_cast<cudaGraphExec_t>(c.instantiate(graph));
  });
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(__func__, [&](call& c) {
    c.working_device();
    if (least != nullptr)
      *least = least_priority;
    if (greatest != nullptr)
      *greatest = greatest_priority;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return create_stream(__func__, stream, cudaStreamDefault, least_priority);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return create_stream(__func__, stream, flags, least_priority);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return create_stream(__func__, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.destroy_stream(stream); });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return runtime_call(__func__,
                      [&](call& c) { required(priority) = c.options_of(stream).priority; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return runtime_call(__func__, [&](call& c) {
    (void)c.identity_of(stream); // Which is as much forbidden in a capture.
    required(flags) = c.options_of(stream).blocking ? cudaStreamDefault : cudaStreamNonBlocking;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return runtime_call(__func__, [&](call& c) { required(id) = c.identity_of(stream).id; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return runtime_call(__func__, [&](call& c) { required(device) = c.identity_of(stream).device; });
}

cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID attribute,
                                   const cudaStreamAttrValue* value) {
  return runtime_call(__func__, [&](call& c) {
    if (attribute != cudaStreamAttributeAccessPolicyWindow)
      refuse("the simulator has no such attribute");
    const cudaAccessPolicyWindow& window = required(value).accessPolicyWindow;
    if (window.missProp == cudaAccessPropertyPersisting)
      refuse("what misses the window cannot persist");
    const bool persists = window.hitProp == cudaAccessPropertyPersisting;
    c.set_window(stream, {window.base_ptr, window.num_bytes, persists ? window.hitRatio : 0});
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.query_stream(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.synchronize_stream(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call(__func__, [&](call& c) {
    require_flags(flags, cudaEventWaitExternal);
    c.order_after(stream, event, flags == cudaEventWaitExternal);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return runtime_call(__func__, [&](call& c) {
    c.launch_on_host(stream, [run = &required(function), argument] { run(argument); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(__func__, [&](call& c) {
    require_flags(flags, cudaEventBlockingSync | cudaEventDisableTiming);
    cudaEvent_t& result = required(event);
    result = static_cast<cudaEvent_t>(c.create_event((flags & cudaEventBlockingSync) != 0));
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.destroy_event(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) {
    c.record(event, stream);
    c.count_pending(event, stream);
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return runtime_call("cudaEventRecord", [&](call& c) {
    require_flags(flags, 0);
    c.record(event, stream);
  });
}

// The simulator has no clock, and programs divide by this.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  return runtime_call(__func__, [&](call& c) {
    c.query_event(first);
    c.query_event(second);
    required(milliseconds) = 1;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.query_event(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.synchronize_event(event); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call(__func__, [&](call& c) {
    const capture_mode before = c.exchange_capture_mode(static_cast<capture_mode>(required(mode)));
    *mode = static_cast<cudaStreamCaptureMode>(before);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call(__func__,
                      [&](call& c) { c.begin_capture(stream, static_cast<capture_mode>(mode)); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call(__func__, [&](call& c) {
    required(graph) = nullptr;
    *graph = static_cast<cudaGraph_t>(c.end_capture(stream));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&](call& c) {
    required(status) = static_cast<cudaStreamCaptureStatus>(c.capture_status_of(stream));
  });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
  return runtime_call(__func__, [&](call& c) {
    required(status) = static_cast<cudaStreamCaptureStatus>(c.capture_status_of(stream));
    if (id != nullptr)
      *id = c.capture_id_of(stream);
    if (graph != nullptr)
      *graph = nullptr;
    if (dependencies != nullptr)
      *dependencies = nullptr;
    if (count != nullptr)
      *count = 0;
  });
}
#endif

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return runtime_call(__func__, [&](call& c) {
    if (nodes != nullptr)
      refuse("the simulator only counts nodes", reason::not_supported);
    required(count) = c.count_nodes(graph);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return instantiate(__func__, executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return instantiate(__func__, executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.launch_graph(executable, stream); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&](call& c) { c.destroy_graph(graph, false); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call(__func__, [&](call& c) { c.destroy_graph(executable, true); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
