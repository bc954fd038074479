/** @file
 * troupe's C interface: memory by pointer, for programs that launch on streams of their own.
 *
 * The first call starts one runtime for the process, from the TROUPE_* variables, and
 * troupe_shutdown or `exit` shuts it down. After that, and in a child of `fork`, frees do nothing
 * and allocations fail. Any thread may call anything here.
 *
 * A stream is the driver's, such as a cudaStream_t. Null is the legacy default stream, and the only
 * one on the CPU. troupe adopts a stream at first sight and keeps it until troupe_forget_stream.
 *
 * Later versions may add fields to the structs. So a function that takes one also takes its sizeof,
 * and touches no more than that. Fields that this version lacks are ignored, or set to zero. */

#ifndef TROUPE_TROUPE_H
#define TROUPE_TROUPE_H

#include <stddef.h>
#include <stdint.h>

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
  TROUPE_FAILED = 7, /**< For any other reason. */
  TROUPE_OVER_BUDGET = 8
} troupe_status;

/** Lasts as long as the process. */
typedef struct troupe_device troupe_device;

/** The fields are read one by one, and count blocks at their size rounded up to 256 bytes. */
typedef struct troupe_stats {
  size_t limit_bytes;         /**< The most that may be reserved. */
  size_t reserved_bytes;      /**< Taken from the driver: live, pending and cached. */
  size_t peak_reserved_bytes; /**< The most that has been reserved at once. */
  size_t live_bytes;          /**< Allocated and not yet freed. */
  size_t pending_bytes;       /**< Freed, and waiting for a stream that was recorded. */
  size_t cached_bytes;        /**< Free for later allocations. */
  size_t pending_blocks;
  uint64_t driver_calls; /**< Requests to take or give back memory. It only rises. */
  int virtual_memory;    /**< Whether the heaps map pages rather than hold segments. */
} troupe_stats;

/** A named limit on what one tenant holds of one device's memory. */
typedef struct troupe_budget troupe_budget;

typedef struct troupe_budget_stats {
  size_t limit_bytes;
  size_t used_bytes;
  size_t peak_used_bytes;
} troupe_budget_stats;

/** All zero gives what troupe_allocate does. */
typedef struct troupe_allocation_options {
  size_t alignment;            /**< A power of two up to 2 MiB. The size is rounded up to it. */
  const troupe_budget* budget; /**< Charged until the free, or until recorded streams finish. */

  /** Says that the stream may be destroyed with no troupe_forget_stream. If troupe sees it first
   * here, it never uses the handle in a later call, and waits for the whole device instead. */
  int transient_stream;
} troupe_allocation_options;

typedef struct troupe_allocation {
  troupe_device* device;
  int device_index; /**< 1 for "cuda:1". */
  size_t bytes;     /**< As it counts in the statistics. */
  size_t requested_bytes;
  void* stream; /**< The one that it was allocated for, unless that has been forgotten. */
} troupe_allocation;

typedef enum troupe_block_state {
  TROUPE_BLOCK_LIVE = 0,
  TROUPE_BLOCK_PENDING = 1,
  TROUPE_BLOCK_CACHED = 2
} troupe_block_state;

typedef struct troupe_block {
  void* address;
  size_t bytes;
  size_t requested_bytes; /**< Zero if it is cached. */
  troupe_block_state state;
  void* segment;        /**< The start of its driver allocation, or its run of mapped pages. */
  int for_small_blocks; /**< Whether that segment is kept for the smallest sizes. */
  void* stream;         /**< The one whose heap it lies in. */
} troupe_block;

typedef void (*troupe_block_visitor)(const troupe_block* block, void* context);

/** Why this thread's last failed call failed. Never null, and good until its next failure. */
const char* troupe_last_error(void);

/** Opens "cpu" or "cuda:1", say, or for a null name the device that TROUPE_DEVICE names. A device
 * has one handle, however often it is opened. */
troupe_status troupe_open_device(const char* name, troupe_device** device);

/** Waits for the work on the streams that troupe has seen, gives back all that it holds but for the
 * live allocations, and stops its threads for good. troupe never calls the driver again, so the
 * program may reset its devices. Refused during a capture. Does nothing before a device has been
 * opened, or a second time. */
troupe_status troupe_shutdown(void);

/** Memory for work on `stream`, aligned to 256 bytes. Null for zero bytes, and on failure. If
 * queued work holds the memory that it needs, it waits for the device. A stream that is capturing
 * is refused, with TROUPE_NOT_SUPPORTED. */
troupe_status troupe_allocate(troupe_device* device, size_t bytes, void* stream, void** pointer);

/** The same with options, which may be null. A full budget gives TROUPE_OVER_BUDGET. */
troupe_status troupe_allocate_with(troupe_device* device, size_t bytes, void* stream,
                                   const troupe_allocation_options* options, size_t options_bytes,
                                   void** pointer);

/** Returns 1 and fills in `found`, which may be null, if `pointer` is the start of a live
 * allocation on any open device. Otherwise returns 0. Never waits. No other thread may free it
 * meanwhile. */
int troupe_find_allocation(const void* pointer, troupe_allocation* found, size_t found_bytes);

/** Frees without waiting. The memory stays good for the work launched so far on the stream that it
 * was allocated for, and on those that were recorded. Null is ignored. */
troupe_status troupe_free(troupe_device* device, void* pointer);

/** Says that another stream uses an allocation, which `pointer` is the start of. It delays the
 * reuse of the memory and orders nothing: the caller makes that stream wait for the data. The
 * stream may be another open device's. Null is ignored. */
troupe_status troupe_record_stream(troupe_device* device, void* pointer, void* stream);

/** Says that a stream belongs to this device. troupe finds that out by itself, unless the first
 * that it sees of a stream is a record of another device's memory during the stream's capture. */
troupe_status troupe_adopt_stream(troupe_device* device, void* stream);

/** Call this before destroying a stream that troupe has seen, and while no other call names it. Its
 * allocations stay good, but launch nothing more on it that uses them. It waits for the stream's
 * work only if the driver's queue for that stream is full. */
troupe_status troupe_forget_stream(troupe_device* device, void* stream);

/** Call `troupe_before_capture` before you begin a capture on a stream of this device, and
 * `troupe_after_capture` once it has ended, however it ends. Several pairs may overlap. In between,
 * troupe stays off the streams that it has seen, so any thread may free and record, even with a
 * stream that is capturing.
 *
 * The first waits for the streams that have freed memory. Until the second, freed memory
 * serves only the stream that it was allocated for, recorded memory stays pending, an allocation
 * that would have to wait fails, and troupe_trim and troupe_forget_stream are refused. */
troupe_status troupe_before_capture(troupe_device* device);
troupe_status troupe_after_capture(troupe_device* device);

/** Lets kernels and plain copies on either device reach all the other's memory, now and later.
 * Gives TROUPE_NOT_SUPPORTED if there is no direct path. */
troupe_status troupe_grant_peer(troupe_device* device, troupe_device* peer);

/** Waits for the work on the streams that troupe has seen, and gives idle memory back to the
 * driver. `bytes`, which may be null, gets how much. Refused while one of them is capturing. */
troupe_status troupe_trim(troupe_device* device, size_t* bytes);

/** Replaces the limit. Memory above a lower one that is known to be idle goes back to the driver.
 * Live allocations stay, and no more is reserved while they hold more than the limit. */
troupe_status troupe_set_limit(troupe_device* device, size_t bytes);

/** The current statistics. Never waits. */
troupe_status troupe_get_stats(troupe_device* device, troupe_stats* stats, size_t stats_bytes);

/** Makes peak_reserved_bytes what is reserved now. */
troupe_status troupe_reset_peaks(troupe_device* device);

/** Calls `visit` for each block as they all were at one instant, by address, on this thread. It may
 * call troupe. Never waits for queued work. */
troupe_status troupe_walk_blocks(troupe_device* device, troupe_block_visitor visit, void* context);

/** Reads a size as TROUPE_LIMIT is read: "4096", "512MiB", "1.5 GB", or "80%" of `whole`. */
troupe_status troupe_parse_size(const char* text, size_t whole, size_t* bytes);

/** The highest limit that the device has had caps `bytes`. `name` is for errors to use, in up to
 * 256 bytes. */
troupe_status troupe_make_budget(troupe_device* device, const char* name, size_t bytes,
                                 troupe_budget** budget);

/** Its allocations stay good. No other call may be using it. Null is ignored. */
void troupe_drop_budget(troupe_budget* budget);

troupe_status troupe_get_budget_stats(const troupe_budget* budget, troupe_budget_stats* stats,
                                      size_t stats_bytes);

/** For PyTorch's CUDAPluggableAllocator: its two functions, and those for set_record_stream_fn and
 * set_reset_fn. `device` is a CUDA index. PyTorch checks no result, so all but the free throw a
 * C++ exception on failure: do not call them from C. */
void* troupe_torch_allocate(size_t bytes, int device, void* stream);
void troupe_torch_free(void* pointer, size_t bytes, int device, void* stream);
void troupe_torch_record_stream(void* pointer, void* stream);
void troupe_torch_empty_cache(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
