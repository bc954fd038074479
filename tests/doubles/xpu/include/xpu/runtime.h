#pragma once

// A test double for the header of Kunlun's runtime: only what the stand-in defines.

#include <cstdint>

using XPUStream = void*;
using XPUEvent = void*;

enum XPUMemoryKind : int { XPU_MEM_MAIN = 0, XPU_MEM_L3 = 1, XPU_MEM_MAIN_KL2_HUGE = 17 };
enum XPUMemcpyKind : int { XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE, XPU_DEVICE_TO_DEVICE };
enum XPUDeviceAttr : int {
  XPUATTR_MODEL = 4,
  XPUATTR_MEM_MAIN_CAPACITY,
  XPUATTR_MEM_L3_CAPACITY,
  XPUATTR_NUM_CLUSTER,
};

extern "C" {

int xpu_device_count(int* count);
int xpu_current_device(int* device);
int xpu_set_device(int device);
int xpu_device_get_attr(std::uint64_t* value, XPUDeviceAttr wanted, int device);
int xpu_get_driver_version(std::uint32_t* major, std::uint32_t* minor);
int xpu_get_runtime_version(std::uint32_t* major, std::uint32_t* minor);

int xpu_malloc(void** pointer, std::uint64_t bytes, XPUMemoryKind kind);
int xpu_free(void* pointer);
int xpu_host_alloc(void** pointer, std::uint64_t bytes, unsigned flags);
int xpu_host_free(void* pointer);
int xpu_memcpy(void* to, const void* from, std::uint64_t bytes, XPUMemcpyKind kind);
int xpu_memcpy_peer(int to_device, void* to, int from_device, const void* from,
                    std::uint64_t bytes);

int xpu_stream_create(XPUStream* stream);
int xpu_stream_destroy(XPUStream stream);
int xpu_wait(XPUStream stream);
int xpu_event_create(XPUEvent* event);
int xpu_event_destroy(XPUEvent event);
int xpu_event_record(XPUEvent event, XPUStream stream);
int xpu_stream_wait_event(XPUStream stream, XPUEvent event);
int xpu_event_wait(XPUEvent event);

// Only in XRE 5.
int xpu_memcpy_async(void* to, const void* from, std::uint64_t bytes, XPUMemcpyKind kind,
                     XPUStream stream);
int xpu_event_query(XPUEvent event);
}
