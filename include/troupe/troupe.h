/* troupe's C interface: memory by pointer, for programs that launch on streams of their own.
 *
 * The first call starts one runtime for the process, from the TROUPE_* variables, and `exit` shuts
 * it down. After that, and in a child of `fork`, frees do nothing and allocations fail.
 * Any thread may call anything here.
 *
 * A stream is the driver's, such as a cudaStream_t. Null is the legacy default stream, and the only
 * one on the CPU. troupe adopts a stream at first sight and keeps it until troupe_forget_stream. */

#ifndef TROUPE_TROUPE_H
#define TROUPE_TROUPE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum troupe_status {
  TROUPE_OK = 0,
  TROUPE_OUT_OF_MEMORY = 1,
  TROUPE_INVALID_ARGUMENT = 2,
  TROUPE_NOT_SUPPORTED = 3,
  TROUPE_NO_SUCH_DEVICE = 4,
  TROUPE_DEVICE_LOST = 5,
  TROUPE_SHUT_DOWN = 6,
  TROUPE_FAILED = 7 /* For any other reason. */
} troupe_status;

/* Lasts as long as the process. */
typedef struct troupe_device troupe_device;

/* The fields are read one by one, and count blocks at their size rounded up to 256 bytes. */
typedef struct troupe_stats {
  size_t limit_bytes;         /* The most that may be reserved. */
  size_t reserved_bytes;      /* Taken from the driver: live, pending and cached. */
  size_t peak_reserved_bytes; /* The most that has been reserved at once. */
  size_t live_bytes;          /* Allocated and not yet freed. */
  size_t pending_bytes;       /* Freed, and waiting for a stream that was recorded. */
  size_t cached_bytes;        /* Free for later allocations. */
} troupe_stats;

/* Why this thread's last failed call failed. Never null, and good until its next failure. */
const char* troupe_last_error(void);

/* Opens "cpu" or "cuda:1", say, or for a null name the device that TROUPE_DEVICE names. A device
 * has one handle, however often it is opened. */
troupe_status troupe_open_device(const char* name, troupe_device** device);

/* Memory for work on `stream`, aligned to 256 bytes. Null for zero bytes, and on failure. If queued
 * work holds the memory that it needs, it waits for the device. A stream that is capturing is
 * refused, with TROUPE_NOT_SUPPORTED. */
troupe_status troupe_allocate(troupe_device* device, size_t bytes, void* stream, void** pointer);

/* Frees without waiting. The memory stays good for the work launched so far on the stream that it
 * was allocated for, and on those that were recorded. Null is ignored. */
troupe_status troupe_free(troupe_device* device, void* pointer);

/* Says that another stream uses an allocation, which `pointer` is the start of. It delays the reuse
 * of the memory and orders nothing: the caller makes that stream wait for the data. The stream may
 * be another open device's. Null is ignored. */
troupe_status troupe_record_stream(troupe_device* device, void* pointer, void* stream);

/* Call this before destroying a stream that troupe has seen, and while no other call names it.
 * Its allocations stay good, but launch nothing more on it that uses them. It waits for the
 * stream's work only if the driver's queue for that stream is full. */
troupe_status troupe_forget_stream(troupe_device* device, void* stream);

/* Waits for the work on the streams that troupe has seen, and gives idle memory back to the driver.
 * `bytes`, which may be null, gets how much. Refused while one of them is capturing. */
troupe_status troupe_trim(troupe_device* device, size_t* bytes);

/* A snapshot. Never waits. `stats_bytes` is sizeof(troupe_stats), which later versions may add to:
 * no more than that is written, and fields that this version lacks are zero. */
troupe_status troupe_get_stats(troupe_device* device, troupe_stats* stats, size_t stats_bytes);

/* For PyTorch's CUDAPluggableAllocator: its two functions, and those for set_record_stream_fn and
 * set_reset_fn. `device` is a CUDA index. PyTorch checks no result, so all but the free throw a C++
 * exception on failure: do not call them from C. */
void* troupe_torch_allocate(size_t bytes, int device, void* stream);
void troupe_torch_free(void* pointer, size_t bytes, int device, void* stream);
void troupe_torch_record_stream(void* pointer, void* stream);
void troupe_torch_empty_cache(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
