#pragma once

// What a stand-in for a vendor's library is written against. Nothing here names a vendor.

#include "tests/doubles/sim/contents.hpp"
#include "tests/doubles/sim/control.hpp"
#include "tests/doubles/sim/memory.hpp"
#include "tests/doubles/sim/outcome.hpp"

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace troupe::sim {

struct capture_state;
struct event_state;
struct function_state;
struct graph_state;
struct library_state;
struct machine;
struct snapshot;
struct stream_state;
struct thread_state;
struct work;
struct world;

/// Device work. It may touch only the memory that it was declared to, and must not call the driver.
using kernel = std::function<void(contents&)>;

enum class library { blas, blas_lt, dnn, solver, sparse };

/// Of a capture, whom it bars from unsafe calls; of a thread, which captures it heeds.
enum class capture_mode { global, thread_only, relaxed };

enum class capture_status { none, active, invalidated };

struct stream_options {
  bool blocking = true; ///< Whether it is ordered against its device's legacy stream.
  int priority = 0;
  context_kind context = context_kind::primary;
};

struct stream_identity {
  std::uint64_t id = 0; ///< Unlike a handle, never used again.
  int device = 0;
};

/// Names the current device's legacy stream, as null does.
inline void* legacy_stream() {
  return pointer_to(1);
}

/// One call into the simulated driver, which has the machine to itself except while it waits.
///
/// Members fail by throwing `outcome`. On a lost device, those that give something back still do
/// so before they fail, which lets a test look for leaks after a fault.
class call {
public:
  /// Counts a call to `function`, a string that lasts, and runs `body` unless it is planned to
  /// fail. No other thread may be inside a call with the same `exclusive` handle.
  static outcome perform(const char* function, const std::function<void(call&)>& body,
                         const void* exclusive = nullptr);

  call(const call&) = delete;
  call& operator=(const call&) = delete;

  /// `device_count` is of the visible devices.
  [[nodiscard]] const sim::settings& settings() const;

  /// Reports misuse that a driver would let pass.
  void report(std::string_view misuse);

  /// Whether this thread is held to what the manuals promise. See `settings::lenient`.
  [[nodiscard]] bool strict() const;

  /// Starts the driver, which is then of no use to a forked child, or to the destructors of static
  /// objects that are older than it.
  void initialize();

  // Devices. A thread has a stack of contexts, each named by its device; the top one is current.
  void check_device(int device) const;
  [[nodiscard]] int physical_number(int device) const;
  void set_device(int device);
  int get_device(); ///< Says 0 to a thread that has no context.
  [[nodiscard]] std::optional<int> chosen_device() const;
  void push_context(int device);
  int pop_context();
  [[nodiscard]] std::optional<int> fault() const; ///< Of the chosen device.
  [[nodiscard]] std::size_t free_bytes();
  void synchronize_device();
  void enable_peer(int owner);

  /// The thread's device. One that never chose is reported, and gets device 0 as it really would.
  int current_device();
  int working_device(); ///< The same, but fails if that device is lost.

  // Usable only outside a call.
  static void set_last_error(int code);
  static void lose_chosen_device(int code);

  /// A slot for the vendor's code, one to a thread.
  int& last_error();

  // Segments. `free` waits for the whole device.
  address allocate(memory_kind kind, std::size_t bytes, bool portable = false);
  void free(memory_kind kind, address begin);
  bool pageable(address at);                                ///< To the current device.
  [[nodiscard]] std::optional<int> owner(address at) const; ///< Of device memory.
  [[nodiscard]] bool has_context(int device) const;

  // Virtual memory. `unmap` waits for nothing.
  address reserve(std::size_t bytes, std::size_t alignment);
  void unreserve(range where);
  page_handle create_pages(int device, std::size_t bytes, bool shareable = false);
  void release_pages(page_handle handle);
  void map(range where, page_handle handle);
  void grant(range where, const std::vector<int>& devices);
  void unmap(range where);

  // Streams. A new one takes the handle that was destroyed last. Queries fail with `not_ready`.
  void* create_stream(stream_options options);
  void destroy_stream(void* stream);
  stream_options options_of(void* stream);
  stream_identity identity_of(void* stream);
  void synchronize_stream(void* stream);
  void query_stream(void* stream);

  // The current device's L2 cache.
  std::size_t cache_set_aside();
  void set_cache_aside(std::size_t bytes);
  void demote_cache();
  void set_window(void* stream, cache_window window);

  // Work. `copy` blocks if a side is pageable or both are on the host.
  void copy(void* stream, address to, range from);
  void copy_between(void* stream, address to, int to_device, range from, int from_device);
  void fill(void* stream, range to, unsigned char byte);
  void launch(void* stream, std::vector<access> touches, kernel body,
              engine::kind_type reach = engine::kernel);
  void launch_on_host(void* stream, std::function<void()> body);

  /// A copy that belongs to no stream and waits for none, so the host must have.
  void copy_at_once(address to, range from);

  // Events. An `external` wait is one that a capture leaves for each replay to make.
  void* create_event(bool sleeps);
  void destroy_event(void* event);
  void record(void* event, void* stream);

  /// For CUDA, after `record`. Reports a stream of the runtime's with too many sleeping events.
  void count_pending(void* event, void* stream);
  void order_after(void* stream, void* event, bool external = false);
  void synchronize_event(void* event);
  void query_event(void* event);
  bool is_pending(void* event); ///< Whether its last record has yet to be reached.
  [[nodiscard]] bool is_awaited(void* event) const; ///< Whether a thread waits for it now.
  bool has_outlived_its_stream(void* event);

  // Capture and graphs.
  capture_mode exchange_capture_mode(capture_mode mode);
  void begin_capture(void* stream, capture_mode mode);
  void* end_capture(void* stream);
  capture_status capture_status_of(void* stream);
  std::uint64_t capture_id_of(void* stream);    ///< Zero if it is not capturing.
  [[nodiscard]] bool in_global_capture() const; ///< Whether any thread has one open.
  std::size_t count_nodes(void* graph);
  void* instantiate(void* graph);
  void launch_graph(void* executable, void* stream);
  void destroy_graph(void* graph, bool executable);

  // Handles of libraries. `destroy_handle` waits for the whole device.
  void* create_handle(library kind);
  void destroy_handle(library kind, void* handle);
  void bind(library kind, void* handle, void* stream);
  void* bound_stream(library kind, void* handle);

  // BLAS. Its kernels write the whole workspace, and `run_blas` waits for its own.
  int& math_mode(void* handle);
  void set_workspace(void* handle, range workspace);
  void free_own_workspace(void* handle); ///< The first time, this waits for the whole device.
  void launch_blas(void* handle, std::vector<access> touches, kernel body);
  void run_blas(void* handle, std::vector<access> touches, kernel body);

private:
  call(const char* function, const void* exclusive);
  ~call();

  void enter();
  void spring_ambush();

  /// Lets other threads in for a moment, so that calls which can overlap sometimes do.
  void linger();

  /// Whether this is one of troupe's own threads, which have stricter rules than its host's.
  static bool on_runtime_thread();

  void fail_if_lost(int device) const;
  void give_back(const std::function<void()>& release);

  void require_virtual_memory() const;
  void report_if_in_use(range where);
  void discard(range where);
  void take_from_graphs(range where);

  stream_state& live_stream(void* handle);
  stream_state& working_stream(void* handle); ///< Also fails if its device is lost.
  stream_state& open_stream(void* handle);    ///< Also readies it for one more operation.
  stream_state& launch_stream(void* handle);  ///< Also requires that its device is current.
  void make_room(stream_state& stream);
  void follow(stream_state& stream, const snapshot& earlier);
  [[nodiscard]] snapshot work_so_far(const stream_state& stream) const;
  [[nodiscard]] std::vector<snapshot> work_on(const std::set<int>& devices) const;
  std::vector<snapshot> implicit_predecessors(const stream_state& stream);
  std::vector<snapshot> work_to_observe(const stream_state& stream);
  void await(const snapshot& earlier);
  void await_devices(const std::set<int>& devices);

  work make_copy(engine by, address to, range from);
  void watch_source(work& copying, range from);
  bool submit(stream_state& stream, work next); ///< False if it is out of reach, and dropped.
  void enqueue(stream_state& stream, work next);

  event_state& live_event(void* handle);
  event_state& working_event(void* handle);
  std::optional<snapshot> recorded_work(const event_state& event);
  std::optional<snapshot> work_to_observe(const event_state& event);

  void unsafe_in_capture();
  void forbid_capture(const stream_state& stream, std::string_view what);
  void forbid_capture_on(int device);
  capture_state* blocking_capture(int device);
  void enter_capture(stream_state& stream, std::shared_ptr<capture_state> capture);
  void join_capture(stream_state& stream, const event_state& event);
  void close_capture(capture_state& capture);
  graph_state& live_graph(void* handle, bool executable);

  library_state& live_handle(library kind, void* handle);
  void* blas_stream(void* handle);
  void load_kernel();

  const char* function_;
  const void* exclusive_;
  machine& machine_;
  std::unique_lock<std::mutex> lock_;
  world& world_;
  thread_state& thread_;
  function_state& counts_;
};

} // namespace troupe::sim
