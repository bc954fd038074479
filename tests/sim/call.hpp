#pragma once

// What a stand-in for a vendor's library is written against. Nothing here names a vendor.

#include "tests/sim/contents.hpp"
#include "tests/sim/control.hpp"
#include "tests/sim/memory.hpp"
#include "tests/sim/outcome.hpp"

#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace troupe::sim {

struct blas_state;
struct event_state;
struct machine;
struct snapshot;
struct stream_state;
struct world;

/// Device work. It may touch only the memory that it was declared to, and must not call the driver.
using kernel = std::function<void(contents&)>;

/// One call into the simulated driver, which has the machine to itself except while it waits.
///
/// Members fail by throwing `outcome`. On a lost device, those that give something back still do
/// so before they fail, which lets a test look for leaks after a fault.
class call {
public:
  /// Counts a call to `function`, a string that lasts, and runs `body` unless it is planned to
  /// fail.
  static outcome perform(const char* function, const std::function<void(call&)>& body);

  [[nodiscard]] const sim::settings& settings() const;

  // Devices, and the state of the calling thread.
  void check_device(int device) const;
  void set_device(int device);
  [[nodiscard]] std::optional<int> chosen_device() const;
  [[nodiscard]] std::optional<int> fault() const; ///< Of the chosen device.
  [[nodiscard]] std::size_t free_bytes();
  void synchronize_device();

  /// A slot for the vendor's code, one to a thread. Usable outside a call.
  static int& last_error();

  // Segments. `free` waits for the whole device.
  address allocate(memory_kind kind, std::size_t bytes);
  void free(memory_kind kind, address begin);

  // Virtual memory. `unmap` waits for nothing.
  address reserve(std::size_t bytes, std::size_t alignment);
  void unreserve(range where);
  page_handle create_pages(int device, std::size_t bytes);
  void release_pages(page_handle handle);
  void map(range where, page_handle handle);
  void grant(range where, int device);
  void unmap(range where);

  // Streams.
  void* create_stream();
  void destroy_stream(void* stream);
  void synchronize_stream(void* stream);
  void copy(void* stream, address to, range from);
  void fill(void* stream, range to, unsigned char byte);
  void launch(void* stream, std::vector<access> touches, kernel body);
  void launch_on_host(void* stream, std::function<void()> body);

  // Events. `query_event` fails with `not_ready`.
  void* create_event();
  void destroy_event(void* event);
  void record(void* event, void* stream);
  void order_after(void* stream, void* event);
  void synchronize_event(void* event);
  void query_event(void* event);

  // Handles of a BLAS library. `destroy_blas` waits for the whole device.
  void* create_blas();
  void destroy_blas(void* handle);
  void bind_blas(void* handle, void* stream);
  void* blas_stream(void* handle);

private:
  explicit call(const char* function);

  void enter();
  void report(std::string_view misuse);

  /// The thread's device. One that never chose is reported, and gets device 0 as it really would.
  int current_device();
  int working_device(); ///< The same, but fails if that device is lost.
  void fail_if_lost(int device) const;
  void give_back(const std::function<void()>& release);

  void require_virtual_memory() const;
  void report_if_in_use(range where);
  void discard(range where);

  stream_state& live_stream(void* handle);
  stream_state& working_stream(void* handle);
  event_state& live_event(void* handle);
  std::optional<snapshot> recorded_work(void* event);
  blas_state& live_blas(void* handle);

  void enqueue(stream_state& stream, std::vector<access> touches, std::optional<int> reach,
               kernel body);
  [[nodiscard]] snapshot work_so_far(const stream_state& stream) const;
  void await(const snapshot& work);
  void await_device(int device);

  const char* function_;
  machine& machine_;
  std::unique_lock<std::mutex> lock_;
  world& world_;
};

} // namespace troupe::sim
