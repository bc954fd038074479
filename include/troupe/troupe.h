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
  TROUPE_OVER_BUDGET = 8,
  TROUPE_WOULD_BLOCK = 9, /**< Waiting requests or open reservations are in the way. */
  TROUPE_QUEUE_FULL = 10,
  TROUPE_TIMED_OUT = 11,
  TROUPE_CANCELLED = 12,
  TROUPE_PREEMPTED = 13,     /**< The reservation cannot grow, and must go so that others can. */
  TROUPE_CONTENTS_LOST = 14, /**< A region's memory was discarded, or its file has changed. */
  TROUPE_IO_FAILED = 15      /**< A region's bytes could not be saved or read. */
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
  uint64_t driver_calls;   /**< Requests to take or give back memory. It only rises. */
  int virtual_memory;      /**< Whether the heaps map pages rather than hold segments. */
  size_t promised_bytes;   /**< Cached, but set aside by reservations and not spent. */
  size_t guaranteed_bytes; /**< The budgets' guaranteed shares, used or not. */
  size_t waiters;          /**< Requests that are waiting for memory or for a budget. */
} troupe_stats;

/** A named limit on what one tenant holds of one device's memory. A reservation is one too. */
typedef struct troupe_budget troupe_budget;

typedef struct troupe_budget_stats {
  size_t limit_bytes;
  size_t used_bytes;
  size_t peak_used_bytes;
  size_t waiters;
  size_t guaranteed_bytes;
} troupe_budget_stats;

/** All zero gives what troupe_make_budget does. */
typedef struct troupe_budget_options {
  /** Set aside for this budget until it is dropped. Requests within it wait behind no other's. */
  size_t guaranteed_bytes;
} troupe_budget_options;

/** All zero waits for as long as it takes. */
typedef struct troupe_wait_options {
  int priority; /**< Higher ones are served first, and equal ones in order. */
  int has_timeout;
  int64_t timeout_ns; /**< Then it fails with TROUPE_TIMED_OUT. With zero, it is tried once. */
} troupe_wait_options;

/** A request that completes once, with a status. Give it back with troupe_drop_future. */
typedef struct troupe_future troupe_future;

typedef struct troupe_memory_pressure {
  size_t bytes_short;      /**< How much would have to be freed for the request to fit. */
  const char* budget_name; /**< The request's, or null. It lasts as long as the future. */
  int over_budget;         /**< Whether that budget is what is full, and not the device. */
} troupe_memory_pressure;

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

/** Allocations that have fixed addresses, and memory only while they are held or there is room. */
typedef struct troupe_region troupe_region;

/** Keeps all of a region in memory. Give it back with troupe_drop_residency. */
typedef struct troupe_residency troupe_residency;

/** What an eviction does with contents that have changed since they were loaded or saved. */
typedef enum troupe_eviction {
  TROUPE_EVICTION_SAVE = 0,
  TROUPE_EVICTION_DISCARD = 1 /**< Then only a hold with TROUPE_ACCESS_OVERWRITE succeeds. */
} troupe_eviction;

/** What the program does with a region while it holds it. */
typedef enum troupe_access_mode {
  TROUPE_ACCESS_WRITE = 0,    /**< Reads and writes. */
  TROUPE_ACCESS_READ = 1,     /**< Changes nothing, so nothing has to be saved afterwards. */
  TROUPE_ACCESS_OVERWRITE = 2 /**< Replaces all of it, so the old contents are not brought in. */
} troupe_access_mode;

/** All zero is the default. */
typedef struct troupe_region_options {
  int priority;                /**< Regions with a lower one are evicted first. */
  const troupe_budget* budget; /**< Charged for what is resident. The region keeps it open. */
  troupe_eviction on_eviction;
} troupe_region_options;

/** Bytes of a file or of a sparse buffer. This struct never grows. */
typedef struct troupe_range {
  size_t offset;
  size_t count; /**< SIZE_MAX is all that follow. */
} troupe_range;

/** Allocations count at the sizes that were asked for. The last four are totals. */
typedef struct troupe_region_stats {
  size_t bytes;
  size_t resident_bytes;
  uint64_t loaded_bytes; /**< Read from files and from saved copies. */
  uint64_t saved_bytes;  /**< Written to pinned memory or to disk. */
  uint64_t evicted_bytes;
  uint64_t evictions;
} troupe_region_stats;

/** The same for all the regions of a device, those that have gone included, and three more. */
typedef struct troupe_paging_stats {
  size_t bytes;
  size_t resident_bytes;
  uint64_t loaded_bytes;
  uint64_t saved_bytes;
  uint64_t evicted_bytes;
  uint64_t evictions;
  size_t mapped_bytes;  /**< The pages of regions and sparse buffers: a part of the live bytes. */
  size_t host_bytes;    /**< Saved copies in pinned memory. */
  size_t spilled_bytes; /**< Saved copies on disk. */
} troupe_paging_stats;

typedef struct troupe_sparse_stats {
  size_t committed_bytes; /**< The pages that it is charged for now. */
  size_t page_bytes;      /**< What memory is committed in. */
} troupe_sparse_stats;

/** It and its texts last until the visitor returns. */
typedef struct troupe_eviction_info {
  const char* region;
  size_t bytes;
  const char* forced_by;
  int64_t at_ns; /**< Since 1970. */
} troupe_eviction_info;

typedef void (*troupe_eviction_visitor)(const troupe_eviction_info* eviction, void* context);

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
 * is refused, with TROUPE_NOT_SUPPORTED. It does not queue behind a troupe_reserve or a
 * troupe_resize that is waiting, and gives TROUPE_WOULD_BLOCK instead. On a GPU with regions it
 * first waits in line, for up to 5 seconds, for them to be saved or let go. On the CPU it evicts
 * only what needs no save. */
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
 * Live allocations stay, and no more is reserved while they hold more than the limit. Gives
 * TROUPE_WOULD_BLOCK if a reservation or a guaranteed share might not fit any more. */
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

/** The same with options, which may be null. A guaranteed share that does not fit beside the others
 * gives TROUPE_OUT_OF_MEMORY. */
troupe_status troupe_make_budget_with(troupe_device* device, const char* name, size_t bytes,
                                      const troupe_budget_options* options, size_t options_bytes,
                                      troupe_budget** budget);

/** Replaces the limit, and the guaranteed share unless `guaranteed_bytes` is null. Live allocations
 * and reservations stay, and waiting requests that can no longer fit fail. */
troupe_status troupe_set_budget_limit(const troupe_budget* budget, size_t bytes,
                                      const size_t* guaranteed_bytes);

/** Its allocations stay good, and what a reservation has not spent comes back. No other call may be
 * using it. Null is ignored. */
void troupe_drop_budget(troupe_budget* budget);

troupe_status troupe_get_budget_stats(const troupe_budget* budget, troupe_budget_stats* stats,
                                      size_t stats_bytes);

/** Asks for `bytes` to be set aside in the budget and on the device, and returns without waiting.
 * troupe_get_reservation gives the result: a budget whose allocations go ahead of every waiting
 * request, and which nobody else's can defeat. `options` may be null. */
troupe_status troupe_reserve(const troupe_budget* budget, size_t bytes,
                             const troupe_wait_options* options, size_t options_bytes,
                             troupe_future** future);

/** Changes the size of a reservation. Shrinking is done at once, and stops at the bytes in use.
 * Growing goes ahead of new requests of its priority. When all the reservations that could make
 * room are waiting to grow, one fails with TROUPE_PREEMPTED: free its allocations and drop it. If
 * `future` is null, this waits and gives the outcome itself. */
troupe_status troupe_resize(const troupe_budget* reservation, size_t bytes,
                            const troupe_wait_options* options, size_t options_bytes,
                            troupe_future** future);

/** The future completes when a request waits, or is refused, for want of memory or of room in a
 * budget, so that the program can free caches of its own. Call it again for the next time. */
troupe_status troupe_pressure(troupe_device* device, troupe_future** future);

/** `name` is for errors and reports, in up to 256 bytes. `options` may be null. Gives
 * TROUPE_NOT_SUPPORTED on a device without virtual memory. */
troupe_status troupe_make_region(troupe_device* device, const char* name,
                                 const troupe_region_options* options, size_t options_bytes,
                                 troupe_region** region);

/** Its residencies stay good, and its allocations stay until troupe_free. No other call may be
 * using it. Null is ignored. */
void troupe_drop_region(troupe_region* region);

/** Addresses for so many zeros, which may be touched only while the region is held. If it is held
 * now, this takes the memory too, and may wait for other regions to be saved. Null for zero bytes,
 * and on failure. Free it with troupe_free. */
troupe_status troupe_region_allocate(const troupe_region* region, size_t bytes, void** pointer);

/** The same with a part of a file, or all of it if `part` is null; troupe_find_allocation gives the
 * size. The file is read whenever they are brought in, and never written. Once it has been cut or
 * rewritten, that gives TROUPE_CONTENTS_LOST. */
troupe_status troupe_region_load(const troupe_region* region, const char* path,
                                 const troupe_range* part, void** pointer);

/** Asks for all of the region to be brought in, evicting others that are not held, and returns
 * without waiting. troupe_get_residency gives the result, and from then on any stream may use the
 * memory. `options` may be null. */
troupe_status troupe_region_hold(const troupe_region* region, troupe_access_mode mode,
                                 const troupe_wait_options* options, size_t options_bytes,
                                 troupe_future** future);

/** Says that a stream of the region's device uses all of it under this hold. Call it before the
 * launches, for each hold and each stream: troupe knows of no others, and would take the memory
 * from under them. Like troupe_record_stream, it orders nothing. That does the same for one of the
 * region's allocations, and gives TROUPE_INVALID_ARGUMENT on a GPU unless the region is held. */
troupe_status troupe_record_region(const troupe_residency* residency, void* stream);

/** Ends the hold without waiting. The memory stays for the work launched so far on the streams that
 * were recorded. No other call may be using it. Null is ignored. */
void troupe_drop_residency(troupe_residency* residency);

/** Gives up the region's memory once the recorded work has finished, or nothing if it is held.
 * troupe_get_evicted_bytes gives the result. If a save fails, so does this, and what was not saved
 * stays. If `future` is null, this waits and gives the outcome itself. */
troupe_status troupe_region_evict(const troupe_region* region, troupe_future** future);

/** Brings it in ahead of a hold. It may be evicted again at any time, so this does not let the
 * program touch it. `options` may be null. If `future` is null, this waits. */
troupe_status troupe_region_restore(const troupe_region* region, const troupe_wait_options* options,
                                    size_t options_bytes, troupe_future** future);

/** Neither waits. */
troupe_status troupe_get_region_stats(const troupe_region* region, troupe_region_stats* stats,
                                      size_t stats_bytes);
troupe_status troupe_get_paging_stats(troupe_device* device, troupe_paging_stats* stats,
                                      size_t stats_bytes);

/** Calls `visit` for the latest 1,024 evictions, oldest first, on this thread. It may call troupe.
 * Never waits for queued work. */
troupe_status troupe_walk_evictions(troupe_device* device, troupe_eviction_visitor visit,
                                    void* context);

/** Addresses for work on `stream`, with memory only behind the ranges that are committed. It is
 * never evicted. `budget`, which may be null, is charged for the pages. Null for zero bytes, and on
 * failure. troupe_record_stream and troupe_free take it as they do any allocation. */
troupe_status troupe_allocate_sparse(troupe_device* device, size_t bytes, void* stream,
                                     const troupe_budget* budget, void** pointer);

/** Puts memory behind all of the ranges of a sparse buffer or none, and waits in line for it as
 * troupe_reserve does. Launch on them once it has succeeded. Bytes that are committed already stay
 * as they are. `options` may be null. If `future` is null, this waits and gives the outcome. */
troupe_status troupe_commit(troupe_device* device, void* pointer, const troupe_range* ranges,
                            size_t count, const troupe_wait_options* options, size_t options_bytes,
                            troupe_future** future);

/** Later launches must not touch these ranges. A page with no committed byte left goes back after
 * the work launched so far on the buffer's stream, and on those that were ever recorded. Never
 * waits for that. */
troupe_status troupe_decommit(troupe_device* device, void* pointer, const troupe_range* ranges,
                              size_t count);

troupe_status troupe_get_sparse_stats(troupe_device* device, const void* pointer,
                                      troupe_sparse_stats* stats, size_t stats_bytes);

/** Returns 1 if it has completed, and otherwise 0. Never waits. */
int troupe_future_ready(const troupe_future* future);

/** Blocks until it has completed, and gives its outcome. */
troupe_status troupe_future_wait(const troupe_future* future);

/** Completes it with TROUPE_CANCELLED and returns 1, unless it was complete. */
int troupe_future_cancel(const troupe_future* future);

/** Has `ready` called once on a thread of troupe's when the future completes, or is dropped first.
 * It is for waking an event loop, and must not block. A future takes one such function. */
troupe_status troupe_future_on_ready(troupe_future* future, void (*ready)(void* context),
                                     void* context);

/** Each waits as troupe_future_wait does, and takes the result, which a future gives once. No other
 * call may be using the future. Drop the reservation with troupe_drop_budget. */
troupe_status troupe_get_reservation(troupe_future* future, troupe_budget** reservation);
troupe_status troupe_get_pressure(troupe_future* future, troupe_memory_pressure* pressure,
                                  size_t pressure_bytes);
troupe_status troupe_get_residency(troupe_future* future, troupe_residency** residency);
troupe_status troupe_get_evicted_bytes(troupe_future* future, size_t* bytes);

/** Withdraws a request that is waiting, and drops a reservation or a residency that was not taken.
 * An eviction or a restore goes on. No other call may be using it. Null is ignored. */
void troupe_drop_future(troupe_future* future);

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
